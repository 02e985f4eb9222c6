import js from "@eslint/js";

const globals = { console: "readonly", TextDecoder: "readonly" };

export default [js.configs.recommended, { languageOptions: { globals } }];
