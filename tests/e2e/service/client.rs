//! A service in a child process, and its users. HTTP/1.0 needs no framing to be undone.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{BINARY, wait_until};
use crate::mock::{MODEL, Mock, Reply};

pub struct Service {
    child: Child,
    pub folder: TempDir,
    pub admin: User,
}

#[derive(Clone)]
pub struct User {
    pub address: String,
    pub token: String,
}

pub struct Response {
    pub status: u16,
    pub head: String,
    stream: BufReader<TcpStream>,
}

pub fn good_server() -> Mock {
    Mock::new(Reply::good)
}

/// A good server that lists these models.
pub fn server_of(models: &[&str]) -> Mock {
    let listed: Value = models.iter().map(|model| json!({ "id": model })).collect();
    Mock::bare(None, move |request| match request.body {
        Value::Null => Reply::whole(200, json!({ "data": listed })),
        _ => Reply::good(request),
    })
}

/// A benchmark on the target `t` that ends at once.
pub fn brief(name: &str) -> Value {
    json!({
        "name": name, "target": "t", "dataset_name": "Random", "dataset_input_tokens": 8, "dataset_output_tokens": 2,
        "request_rate": 100, "total_requests": 5,
    })
}

pub fn endless(name: &str) -> Value {
    with(
        brief(name),
        json!({ "request_rate": 20, "total_requests": 1_000_000 }),
    )
}

pub fn with(mut object: Value, fields: Value) -> Value {
    object
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    object
}

pub fn write_certificate(folder: &Path) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    std::fs::write(folder.join("key.pem"), identity.signing_key.serialize_pem()).unwrap();
    std::fs::write(folder.join("cert.pem"), identity.cert.pem()).unwrap();
}

/// One field of each item of a list.
pub fn column(list: &Value, field: &str) -> Value {
    let items = list.as_array().unwrap().iter();
    items.map(|item| item[field].clone()).collect()
}

/// A benchmark that its team reports on, under the target `t`.
pub fn published(name: &str) -> Value {
    json!({ "name": name, "target": "t", "publisher": { "host": "h" } })
}

/// Gives the address, and any admin's token that it prints. `command` runs the program.
fn launch(mut command: Command, folder: &TempDir, flags: &str) -> (Child, String, Option<String>) {
    command
        .args(format!("serve --data data {flags}").split_whitespace())
        .current_dir(folder)
        .env_clear();
    command
        .env("HOME", folder.path())
        .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    let mut child = command
        .env("OPENAI_API_KEY", "the-services-own")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut token = None;
    loop {
        let line = lines.next().unwrap().unwrap();
        match line.split_once("://") {
            Some((_, address)) => return (child, address.into(), token),
            None => token = line.rsplit(' ').next().map(String::from),
        }
    }
}

impl Service {
    pub fn start(flags: &str) -> Self {
        Self::start_in(TempDir::new().unwrap(), flags)
    }

    pub fn start_in(folder: TempDir, flags: &str) -> Self {
        Self::start_through(Command::new(BINARY), folder, flags)
    }

    pub fn start_through(command: Command, folder: TempDir, flags: &str) -> Self {
        let flags = format!("--listen 127.0.0.1:0 {flags}");
        let (child, address, token) = launch(command, &folder, &flags);
        Self {
            child,
            folder,
            admin: User {
                address,
                token: token.unwrap_or_default(),
            },
        }
    }

    /// Its folder has its certificate as `cert.pem`.
    pub fn start_with_tls() -> Self {
        let folder = TempDir::new().unwrap();
        write_certificate(folder.path());
        Self::start_in(folder, "--tls-cert cert.pem --tls-key key.pem")
    }

    /// With the team `a`, and its target `t`.
    pub fn with_target(url: &str, flags: &str) -> (Self, User) {
        let service = Self::start(flags);
        let team = service.team("a");
        service
            .admin
            .post(
                "/targets",
                json!({ "name": "t", "url": url, "model": MODEL, "teams": ["a"] }),
            )
            .json(201);
        (service, team)
    }

    pub fn team(&self, name: &str) -> User {
        let team = self.admin.post("/teams", json!({ "name": name })).json(201);
        User {
            token: team["token"].as_str().unwrap().into(),
            ..self.admin.clone()
        }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.admin.address)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("data").join(name)
    }

    /// A file of its process under `/proc`.
    pub fn proc(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.child.id()).into()
    }

    /// All that the database has on the disk.
    pub fn database_text(&self) -> String {
        let files = ["loadcell.db", "loadcell.db-wal"];
        let stored = files.map(|name| std::fs::read(self.path(name)).unwrap());
        String::from_utf8_lossy(&stored.concat()).into()
    }

    /// Stands in for the passing of time.
    pub fn edit_database(&self, sql: &str) {
        let database = rusqlite::Connection::open(self.path("loadcell.db")).unwrap();
        database.execute_batch(sql).unwrap();
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill().and(self.child.wait());
    }

    pub fn start_again(&mut self) {
        self.start_again_with("");
    }

    pub fn start_again_with(&mut self, flags: &str) {
        let flags = format!("--listen {} {flags}", self.admin.address);
        let (child, _, token) = launch(Command::new(BINARY), &self.folder, &flags);
        self.child = child;
        assert_eq!(token, None);
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.kill();
    }
}

impl User {
    /// `length` is what the request claims.
    pub fn raw(&self, method: &str, path: &str, length: usize, body: &[u8]) -> Response {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream
            .set_read_timeout(Some(Duration::from_secs(120)))
            .unwrap();
        let token = if self.token.is_empty() {
            String::new()
        } else {
            format!("authorization: Bearer {}\r\n", self.token)
        };
        write!(
            stream,
            "{method} {path} HTTP/1.0\r\n{token}content-length: {length}\r\n\r\n"
        )
        .unwrap();
        stream.write_all(body).unwrap();
        let mut stream = BufReader::new(stream);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(
                stream.read_line(&mut head).unwrap() > 0,
                "no answer to {method} {path}"
            );
        }
        Response {
            status: head[9..12].parse().unwrap(),
            head,
            stream,
        }
    }

    pub fn send(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Response {
        self.raw(
            method,
            &format!("/api/v1{path}"),
            body.as_ref().len(),
            body.as_ref(),
        )
    }

    pub fn get(&self, path: &str) -> Response {
        self.send("GET", path, "")
    }

    pub fn post(&self, path: &str, body: Value) -> Response {
        self.send("POST", path, body.to_string())
    }

    pub fn patch(&self, path: &str, body: Value) -> Response {
        self.send("PATCH", path, body.to_string())
    }

    /// Gives the new benchmark's path.
    #[track_caller]
    pub fn create(&self, spec: Value) -> String {
        format!(
            "/benchmarks/{}",
            self.post("/benchmarks", spec).json(201)["id"]
        )
    }

    pub fn delete(&self, path: &str) -> Response {
        self.send("DELETE", path, "")
    }

    pub fn items(&self, path: &str) -> Value {
        self.get(path).json(200)["items"].take()
    }

    pub fn set_state(&self, path: &str, state: &str) -> Response {
        self.patch(&format!("{path}/state"), json!({ "state": state }))
    }

    /// Waits until the benchmark has been read and judged.
    pub fn verdicts(&self, path: &str) -> Value {
        let ask = || self.get(&format!("{path}/verdict")).json(200);
        wait_until(|| ask()["is_pending"] == false);
        ask()
    }

    pub fn stop(&self, path: &str) -> Response {
        self.set_state(path, "stopped")
    }

    pub fn names(&self, query: &str) -> Value {
        let page = self.get(&format!("/benchmarks?{query}")).json(200);
        page["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item["name"].clone())
            .collect()
    }

    #[track_caller]
    pub fn when(&self, path: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut benchmark = Value::Null;
        wait_until(|| {
            benchmark = self.get(path).json(200);
            assert!(
                holds(&benchmark) || benchmark["ended_at"].is_null(),
                "{benchmark}"
            );
            holds(&benchmark)
        });
        benchmark
    }

    #[track_caller]
    pub fn when_in(&self, path: &str, state: &str) -> Value {
        self.when(path, |benchmark| benchmark["state"] == state)
    }

    #[track_caller]
    pub fn when_measuring(&self, path: &str) -> Value {
        self.when(path, |benchmark| {
            benchmark["message"]
                .as_str()
                .is_some_and(|text| text.contains(" ok") && !text.contains(" 0 ok"))
        })
    }
}

impl Response {
    #[track_caller]
    pub fn text(mut self, status: u16) -> String {
        let mut text = String::new();
        self.stream.read_to_string(&mut text).unwrap();
        assert_eq!(self.status, status, "{text}");
        text
    }

    #[track_caller]
    pub fn json(self, status: u16) -> Value {
        serde_json::from_str(&self.text(status)).unwrap()
    }

    #[track_caller]
    pub fn refuses(self, status: u16, field: &str, words: &str) {
        let problem = &self.json(status)["problems"][0];
        assert!(
            problem["field"] == field && problem["reason"].as_str().unwrap().contains(words),
            "{field}, {words}: {problem}"
        );
    }

    /// The next event's name and data. None at the stream's end.
    pub fn event(&mut self) -> Option<(String, Value)> {
        let mut lines = self.stream.by_ref().lines().map(Result::unwrap);
        let name = lines.find_map(|line| line.strip_prefix("event: ").map(String::from))?;
        Some((
            name,
            serde_json::from_str(&lines.next()?["data: ".len()..]).unwrap(),
        ))
    }
}
