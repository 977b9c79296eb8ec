import { h } from "preact";
import { Dialog } from "./Dialog.js";
import { Form } from "./Form.js";

/**
 * A Form in a Dialog, which closes when onSubmit succeeds.
 * @param {{
 *   title: string, submitLabel: string, onSubmit: () => unknown, onClose: () => void, danger?: boolean, wide?: boolean,
 *   disabled?: boolean, children?: Children,
 * }} props
 */
export function FormDialog({ title, submitLabel, onSubmit, onClose, danger, wide, disabled, children }) {
  const submitAndClose = async () => {
    await onSubmit();
    onClose();
  };
  return h(Dialog, { title, onClose, wide },
    h(Form, { submitLabel, danger, disabled, onSubmit: submitAndClose, onCancel: onClose }, children));
}
