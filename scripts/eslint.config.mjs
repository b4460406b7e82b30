import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/vendor/"] },
  js.configs.recommended,
  { files: ["scripts/**"], languageOptions: { globals: globals.node } },
  { files: ["src/report/web/**", "scripts/checks/{browser,page.test,layout.test}.mjs"], languageOptions: { globals: { ...globals.browser, uPlot: "readonly" } } },
  { files: ["src/report/web/**"], languageOptions: { sourceType: "script" } },
];
