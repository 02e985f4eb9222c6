// What the browser's tests share. tests/e2e/service/page.rs starts a service over TLS and a simulator,
// and runs each of the other files here.

const assert = require("node:assert/strict");
const { execFile, execFileSync } = require("node:child_process");
const { X509Certificate, createHash } = require("node:crypto");
const { readFileSync } = require("node:fs");
const { join } = require("node:path");
const { promisify } = require("node:util");
const { chromium } = require("playwright-core");

const [url, adminToken, simulator, program, screenshots, binary] = process.argv.slice(2);
const faults = [];

/** The browser trusts the service's certificate, and no other that it would not. */
async function inChromium(test) {
  const { publicKey } = new X509Certificate(readFileSync(process.env.SSL_CERT_FILE));
  const pin = createHash("sha256")
    .update(publicKey.export({ type: "spki", format: "der" }))
    .digest("base64");
  const browser = await chromium.launch({
    executablePath: execFileSync("which", [program], { encoding: "utf8" }).trim(),
    args: [`--ignore-certificate-errors-spki-list=${pin}`],
  });
  try {
    await test(browser);
    assert.deepEqual(faults, []);
  } finally {
    await browser.close();
  }
}

/** Each confirmation is accepted, and kept in `page.confirmations`. */
async function newTab(context) {
  const page = Object.assign(await context.newPage(), { confirmations: [] });
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Content Security Policy/.test(message.text()) && faults.push(message.text()));
  page.on("dialog", (dialog) => {
    (dialog.type() === "confirm" ? page.confirmations : faults).push(dialog.message());
    return dialog.accept();
  });
  await page.goto(url);
  return page;
}

async function signIn(page, token) {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}

async function signedIn(browser, token, options = {}) {
  const page = await newTab(await browser.newContext({ viewport: { width: 1280, height: 800 }, ...options }));
  await signIn(page, "wrong");
  await page.getByText("That token is not known here.").waitFor();
  await signIn(page, token);
  await heading(page, "Benchmarks");
  return page;
}

const heading = (page, name) => page.getByRole("heading", { name, exact: true, level: 1 }).waitFor();
const press = (place, name) => place.getByRole("button", { name, exact: true }).click();
const open = (place, name) => place.getByRole("link", { name, exact: true }).click();
const section = (page, name) => open(page.getByRole("navigation"), name).then(() => heading(page, name));
const state = (place, name) => place.locator(`.state.${name}`).first().waitFor();
const rowOf = (page, name) => page.getByRole("row").filter({ has: page.getByRole("link", { name, exact: true }) });
const valueOf = (place, label) => place.getByLabel(label, { exact: true }).inputValue();

async function fill(place, values) {
  for (const [label, value] of Object.entries(values)) await place.getByLabel(label, { exact: true }).fill(value);
}

/** Keeps a picture for a person to look at, and checks that nothing needs scrolling sideways. */
async function look(page, name) {
  await page.screenshot({ path: join(screenshots, `${name}.png`), fullPage: true });
  assert.ok(await page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth"), name);
}

/** Text is sent as it is, and any other body as JSON. */
async function api(token, method, path, body) {
  const response = await fetch(`${url}/api/v1${path}`, {
    method,
    headers: { authorization: `Bearer ${token}` },
    body: typeof body === "object" ? JSON.stringify(body) : body,
  });
  const text = await response.text();
  assert.ok(response.ok, text);
  return text && JSON.parse(text);
}

/** Runs the program, and has it publish to the service. */
function publish(token, words, ...more) {
  const env = { ...process.env, LOADCELL_TOKEN: token };
  return promisify(execFile)(binary, [...words.split(" "), ...more, "--publish", url], { env });
}

module.exports = {
  adminToken,
  api,
  fill,
  heading,
  inChromium,
  look,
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
};
