import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import tseslint from "typescript-eslint";

export default defineConfig(
  globalIgnores(["target", ".venv", "**/dist"]),
  js.configs.recommended,
  { ignores: ["crates/**"], languageOptions: { globals: globals.node } },
  // The only scripts in the crates are the console's, which run in a browser.
  { files: ["crates/**/*.js"], languageOptions: { globals: globals.browser } },
  {
    files: ["**/*.ts"],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
);
