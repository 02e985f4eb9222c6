// The page where a user could lose work or be misled. Each function is named for what must hold.

const assert = require("node:assert/strict");
const {
  adminToken,
  api,
  fill,
  heading,
  inChromium,
  newTab,
  open,
  press,
  publish,
  rowOf,
  section,
  signIn,
  signedIn,
  simulator,
  state,
  url,
  valueOf,
} = require("./steps.cjs");

const TEAM = "Research, Inc";
const BRIEF = {
  target: "staging",
  dataset_name: "Random",
  dataset_input_tokens: 8,
  dataset_output_tokens: 2,
  request_rate: 50,
  total_requests: 30,
};

async function openTheForm(page) {
  await section(page, "Benchmarks");
  await open(page, "New benchmark");
  await heading(page, "New benchmark");
}

const newest = async (token) => {
  const [{ id }] = (await api(token, "GET", "/benchmarks")).items;
  return api(token, "GET", `/benchmarks/${id}`);
};

async function aTeamsNameMayHoldAComma(admin) {
  await section(admin, "Targets");
  for (const [Name, URL] of [
    ["another", `${simulator}/other`],
    ["staging", simulator],
  ]) {
    await fill(admin, { Name, URL, Model: "loadcell-sim" });
    await admin.getByLabel(TEAM).check();
    await admin.getByLabel("ops").check();
    await press(admin, "Register");
    await admin.getByRole("link", { name: `Change ${Name}` }).waitFor();
  }
  assert.deepEqual((await api(adminToken, "GET", "/targets/2")).teams, [TEAM, "ops"]);
}

async function aCsvFileHasAFieldForItsColumns(admin) {
  await section(admin, "Data sets");
  await fill(admin, { Name: "Odd" });
  await admin
    .getByLabel("File", { exact: true })
    .setInputFiles({ name: "q.csv", mimeType: "text/csv", buffer: Buffer.from("frage,thema\nWhy?,x\n") });
  await press(admin, "Upload");
  await admin.getByText("“Columns”").waitFor();
  assert.doesNotMatch(await admin.locator("form").textContent(), /--\w/);
  await fill(admin, { Columns: "prompt=frage" });
  await press(admin, "Upload");
  await admin.getByRole("cell", { name: "Odd", exact: true }).waitFor();
}

async function deleteTakesOnlyWhatIsShownAndBackKeepsTheSelection(page, token) {
  for (const name of ["keep", "drop"])
    await api(token, "POST", "/benchmarks", { name, model_name: "Llama", publisher: { host: "h" } });
  for (const name of ["keep", "drop"]) await page.getByLabel(`Select ${name}`).check();
  await open(page, "keep");
  await heading(page, "keep");
  await page.goBack();
  await page.getByText("2 selected").waitFor();
  await fill(page, { Search: "DROP", Model: "llama" });
  await page.getByText("1 not shown here").waitFor();
  await press(page, "Delete");
  await page.getByText("Deleted 1 benchmark.").waitFor();
  assert.match(page.confirmations.pop(), /measured\?\s+#2 drop$/);
  assert.equal((await newest(token)).name, "keep");
}

async function theListShowsASearchsAnswer(page, token) {
  await publish(
    token,
    "run goodput --slo ttft=150ms --max-streams 32 --output-tokens 8 --target sim:slots=8 --dry-run --publish-name search",
  );
  const { best_streams } = (await newest(token)).metrics.conclusion;
  await section(page, "Benchmarks");
  await rowOf(page, "search").getByText(`Answer: ${best_streams} streams`).waitFor();
}

async function aCloneOfAPublishedRunTakesItsTargetAndATypedDuration(page, token) {
  await publish(
    token,
    `run constant --rate 50 --output-tokens 2 --max-duration 1s --api chat --target ${simulator} --publish-name laptop`,
  );
  await open(page, "laptop");
  await open(page, "Clone");
  await heading(page, "Clone a benchmark");
  assert.deepEqual([await valueOf(page, "Target"), await valueOf(page, "Time for each stage")], ["staging", "1s"]);
  await fill(page, { "Time for each stage": "2s" });
  await press(page, "Queue it");
  await state(page, "completed");
  assert.equal((await newest(token)).metrics.stages[0].requests.sent, 100);
}

async function aComparisonNamesItsRunsAndNoFalseDifference(page, token) {
  const { id } = await newest(token);
  await page.goto(`${url}/#/compare?ids=${id - 1},${id}&fail_on=failure-rate>50%25`);
  const comparison = page.frameLocator("iframe");
  await comparison.getByRole("heading", { name: `#${id} laptop (copy) against #${id - 1} laptop`, level: 1 }).waitFor();
  assert.equal(await comparison.getByText("`api`").count(), 0);
  const colourOf = (locator) =>
    locator.first().evaluate((element) => element.ownerDocument.defaultView.getComputedStyle(element).color);
  assert.equal(await colourOf(comparison.getByText("gate passed")), "rgb(20, 115, 60)");
  const legends = await comparison.locator(".legend span", { hasText: "(copy)" }).all();
  assert.equal(new Set(await Promise.all(legends.map(colourOf))).size, 1);
}

async function theFormKeepsWhatWasTypedAndAQueuedRunShowsIt(page, token) {
  const holder = await api(token, "POST", "/benchmarks", { ...BRIEF, name: "holder", total_requests: 1e6 });
  await openTheForm(page);
  await page.getByLabel("Data set").selectOption("Odd");
  assert.equal(await valueOf(page, "Output tokens"), "");
  await page.getByLabel("Data set").selectOption("Random");
  await page.getByLabel("Target").selectOption("staging");
  await fill(page, {
    Name: "typed",
    "Input tokens": "77",
    "Output tokens": "5",
    size: "3",
    Seed: "18446744073709551615",
  });
  await page.getByLabel("Data set").selectOption("Odd");
  await page.getByLabel("Data set").selectOption("Random");
  await section(page, "Plugins");
  await page.goBack();
  await heading(page, "New benchmark");
  assert.deepEqual(await Promise.all(["Input tokens", "Output tokens", "size"].map((label) => valueOf(page, label))), [
    "77",
    "5",
    "3",
  ]);

  let release;
  const held = new Promise((resolve) => (release = resolve));
  await page.route("**/api/v1/benchmarks", (route) => held.then(() => route.continue()), { times: 1 });
  await press(page, "Queue it");
  await page.locator("button[aria-busy]").waitFor();
  release();
  await page.getByText("Queued.", { exact: true }).waitFor();
  await state(page, "queued");
  assert.match(
    await page.getByRole("region", { name: "Settings" }).textContent(),
    /size3.*Input tokens77.*Seed18446744073709551615/,
  );
  await open(page, "Clone");
  await heading(page, "Clone a benchmark");
  assert.equal(await valueOf(page, "Seed"), "18446744073709551615");
  await api(token, "DELETE", `/benchmarks/${holder.id + 1}`);
  return holder.id;
}

async function aRunsPageOutlastsAProxysErrorAndSaysWhenItIsOffline(page, token, id) {
  await page.goto(`${url}/#/benchmarks/${id}`);
  await state(page, "running");
  const notice = page.getByText("may be out of date");
  await page.route("**/api/v1/**", (route) => route.fulfill({ status: 502, body: "<h1>Bad Gateway</h1>" }));
  await notice.waitFor();
  await api(token, "PATCH", `/benchmarks/${id}/state`, { state: "stopped" });
  await page.unroute("**/api/v1/**");
  await state(page, "stopped");
  await notice.waitFor({ state: "hidden" });

  await section(page, "Targets");
  await page.context().setOffline(true);
  await notice.waitFor();
  await page.context().setOffline(false);
  await notice.waitFor({ state: "hidden" });
}

async function anImportCanChooseItsTarget(page, token) {
  await section(page, "Benchmarks");
  await open(page, "Import");
  await heading(page, "Import benchmarks");
  const exported = JSON.stringify({ benchmarks: [{ ...BRIEF, name: "moved", target: "elsewhere" }] });
  await page
    .getByLabel("File")
    .setInputFiles({ name: "b.yaml", mimeType: "application/yaml", buffer: Buffer.from(exported) });
  await press(page, "Queue them");
  await page.getByText("there is no target `elsewhere`").waitFor();
  await page.getByLabel("Target").selectOption("staging");
  await press(page, "Queue them");
  await page.getByText("Queued 1 benchmark.").waitFor();
  assert.equal((await newest(token)).target, "staging");
}

async function eachTabKeepsItsTeam(page, otherToken) {
  await openTheForm(page);
  await page.getByLabel("Target").selectOption("staging");
  await fill(page, { Name: "mine", size: "2", "Requests in each stage": "2", "Output tokens": "2" });
  const other = await newTab(page.context());
  await press(other, `Sign out ${TEAM}`);
  await signIn(other, otherToken);
  await heading(other, "Benchmarks");
  await press(page, "Queue it");
  await heading(page, "mine");
  assert.equal((await newest(adminToken)).team, TEAM);
}

async function aRevokedTokenLeavesNothingOnShow(page) {
  await section(page, "Benchmarks");
  await rowOf(page, "mine").waitFor();
  await api(adminToken, "DELETE", "/tokens/2");
  await page.getByText("Your token is no longer valid.").waitFor();
  assert.equal(await page.getByRole("row").count(), 0);
}

inChromium(async (browser) => {
  const { token } = await api(adminToken, "POST", "/teams", { name: TEAM });
  const ops = await api(adminToken, "POST", "/teams", { name: "ops" });
  const admin = await signedIn(browser, adminToken);
  await aTeamsNameMayHoldAComma(admin);
  await aCsvFileHasAFieldForItsColumns(admin);
  const page = await signedIn(browser, token);
  await deleteTakesOnlyWhatIsShownAndBackKeepsTheSelection(page, token);
  await theListShowsASearchsAnswer(page, token);
  await aCloneOfAPublishedRunTakesItsTargetAndATypedDuration(page, token);
  await aComparisonNamesItsRunsAndNoFalseDifference(page, token);
  const running = await theFormKeepsWhatWasTypedAndAQueuedRunShowsIt(page, token);
  await aRunsPageOutlastsAProxysErrorAndSaysWhenItIsOffline(page, token, running);
  await anImportCanChooseItsTarget(page, token);
  await eachTabKeepsItsTeam(page, ops.token);
  await aRevokedTokenLeavesNothingOnShow(page);
});
