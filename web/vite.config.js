import { defineConfig } from "vite";

export default defineConfig({
  build: {
    outDir: "../src/labelwright/review/bundle",
    emptyOutDir: true,
    assetsInlineLimit: 0,
    license: { fileName: "THIRD-PARTY-LICENSES.md" },
    // The page is served from this machine, so its size on the wire hardly matters.
    chunkSizeWarningLimit: 2000,
    reportCompressedSize: false,
    rolldownOptions: { checks: { moduleLevelDirective: false } },
  },
});
