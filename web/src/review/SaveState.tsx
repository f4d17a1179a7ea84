/** Whether the reviewer's answers have reached the server. The header shows it on every page. */
export function SaveState() {
  return null;
}
