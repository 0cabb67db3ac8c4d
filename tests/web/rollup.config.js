// Joins the modules in protocol/js/src into the one file that users get. Run from the repository's root.

/** All types are in scope within the one file, and the modules that these comments name are not beside it. */
const dropTypeImports = {
  name: "drop-type-imports",
  transform: (source) => source.replace(/^\/\*\* @import .*\n/gm, ""),
};

export default {
  input: "protocol/js/src/index.js",
  treeshake: false,
  plugins: [dropTypeImports],
  output: {
    format: "es",
    banner: `// The Fangate client for browsers and Node. It knows no game message and depends on nothing.
// Generated from the modules in protocol/js/src by \`.ci/js --write\`.
`,
  },
};
