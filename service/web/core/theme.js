// Light or dark: the system's choice, unless the user has made one.

const STORED = "tuneyard.theme";

export function watchTheme(select) {
  const apply = () => (document.documentElement.dataset.theme = select.value);
  select.value = localStorage.getItem(STORED) ?? "";
  select.addEventListener("change", () => localStorage.setItem(STORED, apply()));
  apply();
}
