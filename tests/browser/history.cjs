// A team follows its runs over time, and an admin looks after the service.

const assert = require("node:assert/strict");
const { writeFileSync } = require("node:fs");
const {
  adminToken,
  api,
  fill,
  heading,
  inChromium,
  look,
  open,
  press,
  publish,
  rowOf,
  section,
  signedIn,
  simulator,
  state,
} = require("./steps.cjs");

const USUAL = "sim:prefill-per-token=50us,decode-step=5ms,decode-per-request=100us";
const SLOWER = "sim:prefill-per-token=57.5us,decode-step=5.75ms,decode-per-request=115us";

/** Each run draws other arrivals and lengths, which is the noise. */
async function publishTwenty(token, job, slowerFrom) {
  for (let run = 1; run <= 20; run++) {
    const target = run >= slowerFrom ? SLOWER : USUAL;
    const load = `poisson --rate 10 --max-requests 1000 --output-tokens 8..24 --dry-run --target ${target} --seed ${run}`;
    await publish(token, `run ${load} --label job=${job} --label commit=c${run} --publish-name ${job}-${run}`);
  }
}

async function openAsSeries(page, job) {
  await section(page, "Benchmarks");
  await fill(page, { Labels: `JOB=${job}` });
  await page.getByText("20 in all").waitFor();
  await open(page, "Save as a series");
  await heading(page, "New series");
  await fill(page, { Name: job, Gates: "tpot.p50>10%" });
  await press(page, "Save");
  await press(page, `Make baseline ${job}-1`);
  await rowOf(page, `${job}-20`).locator(".verdict").waitFor();
}

async function seeTheSlowdown(page) {
  await openAsSeries(page, "slowed");
  const changes = page.getByRole("region", { name: "Changes" });
  assert.deepEqual(await changes.getByRole("link").allTextContents(), ["slowed-12", "Compare with the run before"]);
  assert.match(await changes.textContent(), /worse in .*e2e\.p50 \(\+1\d(\.\d)?%\).*commit went from c11 to c12/);
  const failing = await page
    .getByRole("row")
    .filter({ hasText: "FAIL" })
    .getByRole("link", { name: /^slowed/ })
    .allTextContents();
  assert.deepEqual(
    failing.toReversed(),
    [12, 13, 14, 15, 16, 17, 18, 19, 20].map((run) => `slowed-${run}`),
  );
  await look(page, "series");

  const chart = page.getByRole("figure", { name: "E2E p50, ms" });
  assert.deepEqual([await chart.locator(".interval").count(), await chart.locator(".change").count()], [20, 1]);
  await chart.locator(".reach").nth(10).click({ force: true });
  await page
    .frameLocator("iframe")
    .getByRole("heading", { name: /slowed-12 against #\d+ slowed-11/, level: 1 })
    .waitFor();
  await page.goBack();
  await chart.locator("circle").nth(11).click();
  await heading(page, "slowed-12");
  await page.getByText("1 of 1 check failed").waitFor();
  await look(page, "verdict");
  await section(page, "Benchmarks");
  await fill(page, { Search: "slowed-2" });
  await rowOf(page, "slowed-20").getByText("FAIL").waitFor();
  await rowOf(page, "slowed-2").getByText("PASS").waitFor();
}

async function seeNoChange(page) {
  await openAsSeries(page, "steady");
  await page.getByText("No figure has changed beyond the noise").waitFor();
  assert.deepEqual(
    [await page.locator(".change").count(), await page.getByText("FAIL", { exact: true }).count()],
    [0, 0],
  );
}

async function schedule(page) {
  await section(page, "Schedules");
  await open(page, "New schedule");
  await fill(page, { Name: "every night", Repeat: "at dawn" });
  await press(page, "Schedule it");
  await page.getByText("or a cron line such as").waitFor();
  await fill(page, { Repeat: "0 0 29 2 *", size: "many" });
  await press(page, "Schedule it");
  await page.locator("[name='parameters.size'][aria-invalid]").waitFor();
  await fill(page, { size: "3" });
  await press(page, "Schedule it");
  await press(page, "Pause every night");
  await page.getByRole("cell", { name: "0 0 29 2 * Paused" }).waitFor();
  await look(page, "schedules");
}

async function seeTheAnswers(page, token) {
  const search =
    "--slo ttft=100ms --target-attainment 0.9 --prompt-tokens 32 --output-tokens 8 --dry-run --target sim:slots=2";
  await publish(token, `run capacity ${search} --demand 200 --publish-name sizing`);
  const scenario =
    "[scenario]\ndry-run = true\nprompt-tokens = 32\noutput-tokens = 8\nslo = 'ttft=100ms'\ntarget-attainment = 0.9";
  writeFileSync("case.toml", `target = "sim:slots={matrix.slots}"\n[matrix]\nslots = [1, 2]\n${scenario}`);
  await publish(token, "tune case.toml --rounds 1");
  await section(page, "Benchmarks");
  await rowOf(page, "sizing")
    .getByText(/Answer: [\d.]+ requests\/s/)
    .waitFor();
  await page.getByRole("link", { name: /^tune / }).click();
  await page
    .getByRole("table", { name: "Ranking" })
    .getByRole("row", { name: /slots=2.*best/ })
    .waitFor();
  await look(page, "tuning");
  await section(page, "Benchmarks");
  await open(page, "sizing");
  await page.getByRole("region", { name: "Capacity" }).getByText("Replicas for it").waitFor();

  const turn = (session, time) =>
    JSON.stringify({ session, timestamp: time, input_length: 20 + 100 * time, output_length: 2 });
  await api(
    adminToken,
    "POST",
    "/datasets?name=trace&time-unit=s",
    [turn("a", 0), turn("a", 0.1), turn("b", 0.2)].join("\n"),
  );
  await section(page, "Benchmarks");
  await open(page, "New benchmark");
  await heading(page, "New benchmark");
  await page.getByLabel("Profile").selectOption("capacity");
  await fill(page, { Name: "agents" });
  await press(page, "Queue it");
  await page.getByText("“Objectives”").waitFor();
  await page.getByLabel("Profile").selectOption("agents");
  await page.getByLabel("Data set").selectOption("trace");
  await fill(page, { "max-sessions": "2" });
  await press(page, "Queue it");
  await state(page, "completed");
  const sessions = page.getByRole("table", { name: "Sessions" }).getByRole("cell");
  await sessions.first().waitFor();
  assert.deepEqual((await sessions.allTextContents()).slice(1, 3), ["2", "2"]);
}

async function lookAfterIt(page) {
  await section(page, "Webhooks");
  await fill(page, { Name: "chat", URL: `${simulator}/no-such-hook` });
  await press(page, "Register");
  await press(page, "Test chat");
  await page.getByText("it answers 404").waitFor();
  await look(page, "webhooks");

  await section(page, "Teams");
  await open(page, "Change serving");
  await heading(page, "Change a team");
  await fill(page, { Name: "inference", "Disk, MiB": "500", "Keep runs for": "90d" });
  await press(page, "Save");
  await page.getByRole("row", { name: /inference .* of 500 1,000 90d/ }).waitFor();
  await press(page, "Delete inference");
  await page.getByText("Deleted “inference”.").waitFor();
  await section(page, "Audit log");
  await page.getByText('name: "serving" → "inference"').waitFor();
  await look(page, "audit");
}

inChromium(async (browser) => {
  const { token } = await api(adminToken, "POST", "/teams", { name: "serving" });
  await api(adminToken, "POST", "/targets", {
    name: "staging",
    url: simulator,
    model: "loadcell-sim",
    teams: ["serving"],
  });
  await Promise.all([publishTwenty(token, "slowed", 12), publishTwenty(token, "steady", Infinity)]);
  const page = await signedIn(browser, token);
  await seeTheSlowdown(page);
  await seeNoChange(page);
  await page.setViewportSize({ width: 375, height: 700 });
  await look(page, "phone-series");
  await page.setViewportSize({ width: 1280, height: 800 });
  await schedule(page);
  await seeTheAnswers(page, token);
  await lookAfterIt(await signedIn(browser, adminToken));
});
