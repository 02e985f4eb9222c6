import js from "@eslint/js";

const readonly = (names) => Object.fromEntries(names.split(" ").map((name) => [name, "readonly"]));

export default [
  js.configs.recommended,
  { languageOptions: { globals: readonly("console TextDecoder") } },
  { files: ["**/*.cjs"], languageOptions: { globals: readonly("Buffer __dirname fetch process") } },
  // The type checker knows the browser's names.
  { files: ["page/**/*.js"], rules: { "no-undef": "off" } },
];
