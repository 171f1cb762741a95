// Shows a refusal in a form: beside each field that it names, and whole in `summary`.

import { fill, h, newId } from "../core/dom.js";
import { notice } from "./widgets.js";

export function clearFaults(form, summary) {
  fill(summary);
  for (const fault of form.querySelectorAll(".fault")) fault.remove();
  for (const control of form.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
}

/** Returns the first faulty control. */
export function showFaults(form, summary, error) {
  clearFaults(form, summary);
  fill(summary, notice("error", error.message));
  const controls = [...form.querySelectorAll(".field [name]")];
  for (const { field, message } of error.errors ?? []) {
    // A fault may be of one item in a control's list, or of a group of controls such as a whole gate.
    const control =
      controls.find(({ name }) => `${field}.`.startsWith(`${name}.`)) ??
      controls.find(({ name }) => /\.\d+$/.test(field) && name.startsWith(`${field}.`));
    if (!control) continue;
    const fault = h("small", { class: "fault", id: newId() }, message);
    control.ariaInvalid = "true";
    control.setAttribute("aria-errormessage", fault.id);
    control.after(fault);
    for (let fold = control.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  }
  return form.querySelector("[aria-invalid]");
}
