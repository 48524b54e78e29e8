import { delegateEvent } from "./events.js";

// The server reads the cookie, so that a page never flashes in the other theme.
delegateEvent("click", "[data-choose-theme]", (selectedButton) => {
  const theme = selectedButton.dataset.chooseTheme;
  document.documentElement.dataset.theme = theme;
  document.cookie = `hubbub_theme=${theme}; path=/; max-age=31536000; samesite=lax`;
  for (const button of document.querySelectorAll("[data-choose-theme]")) {
    button.setAttribute("aria-pressed", button === selectedButton);
  }
});
