import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error" } },
  { files: ["crates/perfo-view/**"], languageOptions: { globals: globals.browser } },
  { files: ["crates/perfo/tests/**"], languageOptions: { globals: globals.node } },
];
