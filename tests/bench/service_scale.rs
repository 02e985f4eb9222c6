//! What a filtered page costs with 100,000 stored runs, against 1,000, and the page of a series of
//! 10,000 runs against one of 100. `docs/performance.md` has the method and figures.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

const RUNS: [u32; 2] = [1_000, 100_000];
const WATCHERS: usize = 200;
const TEAMS: u32 = 8;
const TARGETS: u32 = 16;
const ROUNDS: usize = 201;
const CHANGE_EVERY: Duration = Duration::from_millis(100);

const SERIES: &str = "/series/1/history";

/// Whether the admin asks, and for what.
const QUERIES: [(bool, &str); 14] = [
    (false, ""),
    (false, "state=completed&model_name=model-1"),
    (false, "gpu_summary=h100&profile=sweep"),
    (false, "dataset_name=ShareGPT&sort_by=-output_tokens_per_s"),
    (false, "state=completed&sort_by=name&page=3"),
    (false, "sort_by=model_name"),
    (false, "search=nightly"),
    (false, "search=nightly&state=error"),
    (false, "search=nightly&sort_by=-output_tokens_per_s"),
    (false, "search=777"),
    (false, "label=job=nightly"),
    (false, SERIES),
    (true, "state=error"),
    (true, "gpu_summary=h100&sort_by=ttft_p50_ms"),
];

/// Copies of the first run. Each target has two teams, and one model on one kind of GPU.
const FILL: &str = "
    WITH RECURSIVE numbers(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1),
    dice AS MATERIALIZED (SELECT n, n % ?2 AS target, (n * 2654435761) % 1000003 AS roll FROM numbers)
    INSERT INTO benchmarks (id, body) SELECT n, json_set((SELECT body FROM benchmarks WHERE id = 1),
        '$.id', n,
        '$.name', (json_array('nightly', 'release', 'tuning', 'trial') ->> (roll / 7 % 4)) || ' ' || n,
        '$.team', 'team-' || ((target + roll % 2) % ?3),
        '$.target_id', target + 1,
        '$.model_name', 'model-' || (target % 6),
        '$.gpu_summary', json_array('8x H100 80GB', '4x A100 40GB', '1x L4 24GB') ->> (target % 3),
        '$.state', CASE roll / 2 % 10 WHEN 0 THEN 'error' WHEN 1 THEN 'stopped' ELSE 'completed' END,
        '$.dataset_name', json_array('Random', 'ShareGPT', 'traces') ->> (roll / 20 % 3),
        '$.profile', json_array('sweep', 'constant', 'throughput', 'goodput', 'replay') ->> (roll / 60 % 5),
        '$.summary', json_object('stage', 's', 'output_tokens_per_s', roll % 9973, 'ttft_p50_ms', roll % 997, 'warnings', json_array()))
    FROM dice";

/// Puts every tenth run into one series, with made-up readings.
const LABEL: &str = "
    UPDATE benchmarks SET body = json_set(body, '$.labels', json_object('job', 'nightly'), '$.team', 'team-1',
        '$.state', 'completed', '$.started_at', printf('2026-01-01T%09d', id))
    WHERE id % 10 = 0;
    DELETE FROM unassessed;
    INSERT INTO readings SELECT id, 'constant 10/s', 0, (
        SELECT json_group_array(json_object('figure', value, 'value', 100 + abs(random() + benchmarks.id) % 500 / 100.0,
            'low', 95, 'high', 110, 'error', 0.02))
        FROM json_each('[\"ttft.mean\", \"ttft.p50\", \"ttft.p99\", \"tpot.p50\", \"tpot.p99\", \"e2e.p50\", \"e2e.p99\", \"throughput\"]'))
    FROM benchmarks WHERE id % 10 = 0";

struct Client(BufReader<TcpStream>);

impl Client {
    fn connect(address: &str) -> Result<Self> {
        Ok(Self(BufReader::new(TcpStream::connect(address)?)))
    }

    /// The body, unless it is a stream.
    fn ask(&mut self, token: &str, method: &str, path: &str, body: &str) -> Result<Vec<u8>> {
        let head = format!(
            "host: bench\r\nauthorization: Bearer {token}\r\ncontent-length: {}",
            body.len()
        );
        self.0.get_mut().write_all(
            format!("{method} /api/v1{path} HTTP/1.1\r\n{head}\r\n\r\n{body}").as_bytes(),
        )?;
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            ensure!(self.0.read_line(&mut head)? > 0, "the service has gone");
        }
        let length = head
            .lines()
            .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut reply = vec![0; length.unwrap_or(0)];
        self.0.read_exact(&mut reply)?;
        ensure!(
            head.starts_with("HTTP/1.1 2"),
            "{path}: {}",
            String::from_utf8_lossy(&reply)
        );
        Ok(reply)
    }
}

struct Service {
    child: Child,
    address: String,
    admin: String,
    teams: Vec<String>,
    _folder: TempDir,
}

impl Service {
    fn with_runs(runs: u32) -> Result<Self> {
        let folder = TempDir::new()?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_loadcell"));
        let mut child = command
            .args(["serve", "--listen", "127.0.0.1:0", "--data"])
            .arg(folder.path())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut lines = BufReader::new(child.stdout.take().context("no output")?)
            .lines()
            .map_while(Result::ok);
        let mut last_word = || {
            lines
                .next()
                .and_then(|line| Some(line.rsplit([' ', '/']).next()?.to_owned()))
                .context("it did not start")
        };
        let admin = last_word()?;
        let address = last_word()?;
        let mut client = Client::connect(&address)?;
        let mut post = |path, body: Value| {
            anyhow::Ok(serde_json::from_slice::<Value>(&client.ask(
                &admin,
                "POST",
                path,
                &body.to_string(),
            )?)?)
        };
        let mut teams = Vec::new();
        for team in 0..TEAMS {
            teams.extend(
                post("/teams", json!({ "name": format!("team-{team}") }))?["token"]
                    .as_str()
                    .map(String::from),
            );
        }
        for target in 0..TARGETS {
            let teams = [target, target + 1].map(|team| format!("team-{}", team % TEAMS));
            post(
                "/targets",
                json!({ "name": target.to_string(), "url": "http://unused.invalid", "model": "m", "teams": teams }),
            )?;
        }
        post(
            "/benchmarks",
            json!({ "name": "live", "target": "0", "publisher": { "host": "bench" } }),
        )?;
        post(
            "/series",
            json!({ "name": "nightly", "team": "team-1", "filter": { "labels": { "job": "nightly" } } }),
        )?;
        let database = rusqlite::Connection::open(folder.path().join("loadcell.db"))?;
        database.execute(FILL, (runs, TARGETS, TEAMS))?;
        database.execute_batch(LABEL)?;
        database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
        Ok(Self {
            child,
            address,
            admin,
            teams,
            _folder: folder,
        })
    }

    /// Watchers of every team, and a run that keeps changing. They end with the service.
    fn keep_busy(&self) -> Result<()> {
        for token in self.teams.iter().cycle().take(WATCHERS) {
            let mut watcher = Client::connect(&self.address)?;
            watcher.ask(token, "GET", "/benchmarks?watch=true", "")?;
            std::thread::spawn(move || std::io::copy(&mut watcher.0, &mut std::io::sink()));
        }
        let mut publisher = Client::connect(&self.address)?;
        let token = self.admin.clone();
        std::thread::spawn(move || {
            while publisher
                .ask(
                    &token,
                    "PATCH",
                    "/benchmarks/1/state",
                    r#"{"state":"running"}"#,
                )
                .is_ok()
            {
                std::thread::sleep(CHANGE_EVERY);
            }
        });
        Ok(())
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.child.kill().and(self.child.wait());
    }
}

fn main() -> Result<()> {
    let services = [Service::with_runs(RUNS[0])?, Service::with_runs(RUNS[1])?];
    services.iter().try_for_each(Service::keep_busy)?;
    let mut clients = [
        Client::connect(&services[0].address)?,
        Client::connect(&services[1].address)?,
    ];
    println!(
        "| Asked by | Query | Rows | {} runs, ms | {} runs, ms | Ratio |\n|---|---|---|---|---|---|",
        RUNS[0], RUNS[1]
    );
    for (is_admin, query) in QUERIES {
        let (path, list) = match query {
            SERIES => (SERIES.into(), "points"),
            _ => (format!("/benchmarks?perPage=25&{query}"), "items"),
        };
        let mut times_ms = [Vec::new(), Vec::new()];
        let mut rows = [0, 0];
        // Taking turns spreads the machine's moods over both.
        for side in [0, 1].repeat(ROUNDS) {
            let service = &services[side];
            let began = Instant::now();
            let token = if is_admin {
                &service.admin
            } else {
                &service.teams[1]
            };
            let page = clients[side].ask(token, "GET", &path, "")?;
            times_ms[side].push(began.elapsed().as_secs_f64() * 1000.0);
            rows[side] = serde_json::from_slice::<Value>(&page)?[list]
                .as_array()
                .map_or(0, Vec::len);
        }
        let [few, many] =
            times_ms.map(|mut times| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);
        let asker = if is_admin { "admin" } else { "a team" };
        println!(
            "| {asker} | `{query}` | {} and {} | {few:.2} | {many:.2} | {:.2} |",
            rows[0],
            rows[1],
            many / few
        );
    }
    Ok(())
}
