// Keeps a view up to date, through restarts of the service.

import { ApiError } from "./api.js";
import { fill } from "./dom.js";

const banner = document.querySelector("#offline");

/**
 * Runs `refresh` once, and then in the background until it returns false or the view is left.
 * Resolves to a function that refreshes at once.
 */
export async function live(signal, milliseconds, refresh) {
  let wanted = (await refresh()) !== false;
  let hurried = false;
  let wake = () => {};
  signal.addEventListener("abort", () => {
    fill(banner);
    wake();
  });

  async function loop() {
    while (!signal.aborted) {
      if (!hurried) {
        await new Promise((resolve) => {
          wake = resolve;
          if (wanted) setTimeout(resolve, milliseconds);
        });
      }
      hurried = false;
      if (signal.aborted || document.hidden) continue;
      try {
        wanted = (await refresh()) !== false;
        fill(banner);
      } catch (error) {
        if (signal.aborted) return;
        wanted = !(error instanceof ApiError) || error.status === 0 || error.status >= 500;
        fill(banner, error.message, wanted ? " Trying again…" : " This page is no longer updated.");
      }
    }
  }

  loop();
  return () => {
    hurried = true;
    wake();
  };
}
