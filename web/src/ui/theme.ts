import { type CSSVariablesResolver, createTheme, type MantineThemeColors } from "@mantine/core";

export const theme = createTheme({
  primaryColor: "indigo",
  primaryShade: { light: 7, dark: 6 },
  defaultRadius: "md",
  cursorType: "pointer",
  respectReducedMotion: true,
  fontFamily:
    '"Inter Variable", system-ui, -apple-system, "Segoe UI", Roboto, "Noto Sans", sans-serif',
  fontSizes: { xs: "0.75rem", sm: "0.8125rem", md: "0.875rem", lg: "1rem", xl: "1.125rem" },
  radius: { xs: "2px", sm: "4px", md: "6px", lg: "10px", xl: "16px" },
  headings: {
    fontWeight: "600",
    sizes: {
      h1: { fontSize: "1.25rem", lineHeight: "1.4" },
      h2: { fontSize: "1rem", lineHeight: "1.4" },
      h3: { fontSize: "0.875rem", lineHeight: "1.4" },
    },
  },
  colors: {
    dark: [
      "#dfe2e8",
      "#b9bec9",
      "#959caa",
      "#69707e",
      "#343944",
      "#292d36",
      "#22252d",
      "#1a1c22",
      "#14161a",
      "#0e0f12",
    ],
  },
  components: {
    Badge: { defaultProps: { variant: "light", radius: "sm", tt: "none", fw: 600 } },
    Button: { defaultProps: { fw: 500 } },
    Modal: {
      defaultProps: { centered: true, radius: "lg" },
      styles: { title: { fontWeight: 600 } },
    },
    Paper: { defaultProps: { radius: "lg" } },
    Tooltip: { defaultProps: { openDelay: 300, fz: "xs" } },
  },
});

/** Calmer backgrounds than Mantine's own, for its `light` variants. */
const tints = (colors: MantineThemeColors, percent: number) =>
  Object.fromEntries(
    (["indigo", "teal", "yellow", "red"] as const).map((name) => [
      `--mantine-color-${name}-light`,
      `color-mix(in srgb, ${colors[name][6]} ${percent}%, var(--mantine-color-body))`,
    ]),
  );

/** The app's own tokens: the ground behind cards, lines, and the surround of an image. */
export const variables: CSSVariablesResolver = ({ colors }) => ({
  variables: {},
  light: {
    ...tints(colors, 11),
    "--app-faint": colors.indigo[2],
    "--app-ground": "#f6f7f9",
    "--app-border": "#e2e5ea",
    "--app-stage": "#e9ebef",
    "--mantine-color-dimmed": "#646c7a",
    "--mantine-color-placeholder": "#7b8391",
    "--mantine-color-text": "#1b1f27",
  },
  dark: {
    ...tints(colors, 17),
    "--app-faint": "#46527f",
    "--app-ground": colors.dark[8],
    "--app-border": colors.dark[5],
    "--app-stage": colors.dark[9],
    "--mantine-color-placeholder": "#858c9a",
  },
});
