// An admin sets the service up, and a team uses it: by mouse, by keyboard and on a phone.

const assert = require("node:assert/strict");
const { readFileSync } = require("node:fs");
const { join } = require("node:path");
const {
  adminToken,
  fill,
  heading,
  inChromium,
  look,
  open,
  press,
  rowOf,
  section,
  signedIn,
  simulator,
  state,
} = require("./steps.cjs");

const ODD_NAME = '<img src=x onerror="alert(1)"> 100%_ ../a';

async function tabTo(page, locator) {
  await locator.waitFor();
  for (let presses = 0; !(await locator.evaluate((element) => element.matches(":focus"))); presses++) {
    assert.ok(presses < 120, `Tab does not reach ${locator}`);
    await page.keyboard.press("Tab");
  }
}

async function setUp(page) {
  await section(page, "Teams");
  await fill(page, { Name: "serving" });
  await press(page, "Add the team");
  const token = await page.getByLabel("The new token").inputValue();
  await look(page, "teams");

  await section(page, "Targets");
  const model = (await (await fetch(`${simulator}/v1/models`)).json()).data[0].id;
  const Machines = '[{"name": "gpu-1", "gpus": [{"name": "H100 80GB", "count": 8}]}]';
  await fill(page, { Name: "staging", URL: "ftp://a", Model: model, Key: "a-secret-key", Machines });
  await press(page, "Register");
  await page.locator("[name=url][aria-invalid]").waitFor();
  await fill(page, { URL: simulator, "Other models": "lora-1\nlora-2" });
  await page.getByLabel("serving").check();
  await press(page, "Register");
  await page.getByText("Also lora-1 · lora-2").waitFor();
  await page.getByRole("cell", { name: "gpu-1" }).waitFor();
  await look(page, "targets");

  await section(page, "Data sets");
  await fill(page, { Name: "Questions" });
  await page
    .getByLabel("File")
    .setInputFiles({ name: "q.csv", mimeType: "text/csv", buffer: Buffer.from("prompt\nWhy?\n") });
  await press(page, "Upload");
  await page.getByRole("cell", { name: "Questions", exact: true }).waitFor();
  return token;
}

async function shelveAndRun(page) {
  await section(page, "Plugins");
  await page.getByLabel("Component").setInputFiles(join(__dirname, "../../plugins/bundle/concurrent.wasm"));
  await fill(page, { Name: "steps" });
  await press(page, "Add");
  await open(page, "Share serving/steps");
  await fill(page, { Teams: "admin" });
  await press(page, "Save");
  await page.getByRole("cell", { name: "admin" }).waitFor();
  await look(page, "plugins");

  await section(page, "Benchmarks");
  await open(page, "New benchmark");
  await page.getByLabel("size", { exact: true }).waitFor();
  await page.getByLabel("Profile").selectOption("serving/steps");
  assert.equal(await page.getByLabel("size", { exact: true }).count(), 0);
  await fill(page, { Name: "before", streams: "many", "Output tokens": "8", "Requests in each stage": "40" });
  await press(page, "Queue it");
  await page.getByText("`many` is not a whole number").waitFor();
  assert.equal(await page.locator(":focus").getAttribute("name"), "parameters.streams");
  await look(page, "form");
  await fill(page, { streams: "4,8,16" });
  await press(page, "Queue it");
  await state(page, "completed");
  await page.getByRole("log").getByText("40 ok, 0 failed").waitFor();
  await page.frameLocator("iframe").getByRole("heading", { name: "Percentiles" }).waitFor();
  assert.equal(await page.getByRole("table").count(), 0);
  await look(page, "report");
}

async function cloneAndStopByKeyboard(page, watcher) {
  const enter = (role, name) =>
    tabTo(page, page.getByRole(role, { name, exact: true })).then(() => page.keyboard.press("Enter"));
  const type = (label, text) =>
    tabTo(page, page.getByLabel(label, { exact: true })).then(() => page.keyboard.type(text));
  await enter("link", "Clone");
  await type("Name", "after");
  assert.equal(await page.getByLabel("streams", { exact: true }).inputValue(), "4,8,16");
  await page.keyboard.press("Enter");
  await heading(page, "after");
  await state(page, "completed");

  await enter("link", "Clone");
  await type("Name", ODD_NAME);
  await type("Requests in each stage", "100000");
  await page.keyboard.press("Enter");
  await heading(page, ODD_NAME);
  await page.getByText(/: [1-9]\d* ok/).waitFor();
  await state(rowOf(watcher, ODD_NAME), "running");
  await look(page, "running");
  await look(watcher, "phone-list");
  await enter("button", "Stop");
  await state(page, "stopped");
  await state(rowOf(watcher, ODD_NAME), "stopped");
}

async function workWithTheList(page) {
  await section(page, "Benchmarks");
  await fill(page, { Search: "%_" });
  await page.getByText("1 in all").waitFor();
  await page.reload();
  await page.getByText("1 in all").waitFor();
  await fill(page, { Search: "", GPUs: "h100" });
  await page.getByLabel("State").selectOption("completed");
  await page.getByText("2 in all").waitFor();
  await page.getByLabel("State").selectOption("");
  await page.getByText("3 in all").waitFor();

  for (const name of ["before", "after"]) await page.getByLabel(`Select ${name}`).check();
  await look(page, "list");
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Export")]);
  assert.match(readFileSync(await download.path(), "utf8"), /name: before[^]*name: after/);
  await press(page, "Compare");
  await page.frameLocator("iframe").getByRole("heading", { name: "#2 after against #1 before", level: 1 }).waitFor();
  await look(page, "compare");

  await section(page, "Benchmarks");
  await page.getByLabel(`Select ${ODD_NAME}`).check();
  await press(page, "Delete");
  await page.getByText("2 in all").waitFor();
  await open(page, "Import");
  await heading(page, "Import benchmarks");
  await page.getByLabel("File").setInputFiles(await download.path());
  await press(page, "Queue them");
  await rowOf(page, "after (2)").waitFor();
}

async function mixTraffic(page) {
  await open(page, "New benchmark");
  await heading(page, "New benchmark");
  await page.getByLabel("Profile").selectOption("constant");
  await fill(page, { Name: "mixed", rate: "20", "Output tokens": "8", "Requests in each stage": "20" });
  await page.getByLabel("json", { exact: true }).check();
  for (const name of ["unwanted", "chat", "batch"]) {
    await press(page, "Add a class");
    await page.keyboard.type(name);
  }
  await press(page.getByRole("group", { name: "Class 1" }), "Remove the class");
  const batch = page.getByRole("group", { name: "Class 2" });
  await fill(page.getByRole("group", { name: "Class 1" }), { Share: "3" });
  await fill(batch, { "Class model": "private" });
  await press(page, "Queue it");
  await batch.getByText("`private` is neither").waitFor();
  assert.equal(await page.locator(":focus").getAttribute("name"), "scenario.class[1].model");
  const cancelling = '{"cancel-share": "100%", "cancel-after-tokens": 2}';
  await fill(batch, { "Class model": "", "Class output tokens": "200", "Further keys of the class": cancelling });
  await look(page, "class-form");
  await press(page, "Queue it");
  await state(page, "completed");

  const cells = async (table, name) => {
    const row = page.getByRole("table", { name: table }).getByRole("row", { name });
    await row.waitFor();
    return (await row.getByRole("cell").allTextContents()).slice(0, 4);
  };
  assert.deepEqual(await cells("Classes", "chat"), ["chat", "15", "0", ""]);
  assert.deepEqual(await cells("Classes", "batch"), ["batch", "0", "0", "5"]);
  assert.deepEqual(await cells("Checks", "json"), ["json", "0", "15", "0"]);
  await page.frameLocator("iframe").getByRole("heading", { name: "Percentiles" }).waitFor();
  await look(page, "classes");
}

async function useThePhone(page) {
  await rowOf(page, "mixed").getByText("2 classes").waitFor();
  await open(page, "mixed");
  await page.getByRole("table", { name: "Classes" }).waitFor();
  await look(page, "phone-classes");
  await section(page, "Benchmarks");
  await open(page, "before");
  await page.frameLocator("iframe").getByRole("heading", { name: "Percentiles" }).waitFor();
  await look(page, "phone-report");
  await press(page, "Edit");
  await fill(page, { Name: "baseline" });
  await press(page, "Save");
  await heading(page, "baseline");
  await open(page, "Clone");
  await heading(page, "Clone a benchmark");
  await look(page, "phone-form");
  for (const name of ["Targets", "Plugins"])
    await section(page, name).then(() => look(page, `phone-${name.toLowerCase()}`));
  await press(page, "Sign out serving");
  await heading(page, "Sign in");
}

inChromium(async (browser) => {
  const token = await setUp(await signedIn(browser, adminToken));
  const desk = await signedIn(browser, token);
  const phone = await signedIn(browser, token, {
    viewport: { width: 375, height: 700 },
    isMobile: true,
    colorScheme: "dark",
  });
  await shelveAndRun(desk);
  await cloneAndStopByKeyboard(desk, phone);
  await workWithTheList(desk);
  await mixTraffic(desk);
  await useThePhone(phone);
});
