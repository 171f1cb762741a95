// A list from the API that stays up to date, and grows on request.

import { list } from "../core/api.js";
import { region } from "../core/dom.js";
import { live } from "../core/live.js";
import { button } from "./widgets.js";

const STEP = 50;

/** `query` and `extra` are called at each refresh. `render` gets the items and what `extra` gave. */
export async function paged(route, { query = () => ({}), extra = () => null, render, signal }) {
  let most = STEP;
  const grow = () => {
    most += STEP;
    refresh();
  };
  const element = region(({ items, more }, others) => [render(items, others), more && button("Show more", grow)]);
  const refresh = await live(signal, 3000, async () => {
    element.show(...(await Promise.all([list(route, { query: query(), most, signal }), extra()])));
  });
  return { element, refresh };
}
