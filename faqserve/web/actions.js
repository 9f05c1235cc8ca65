// Buttons that do more than follow a link: they ask first, save a file or copy a text.

import { html, useLayoutEffect, useRef, useState } from "./vendor/htm-preact.js";
import { request, save, withQuery } from "./api.js";
import { useAction, useMay } from "./hooks.js";
import { goTo } from "./navigation.js";
import { Problem } from "./ui.js";

function Opened({ title, confirm, onConfirm, danger, ready = true, onClosed, children }) {
  const dialog = useRef();
  const close = () => dialog.current?.close();
  const action = useAction(() => Promise.resolve().then(onConfirm).then(close));
  useLayoutEffect(() => {
    dialog.current.showModal();
    dialog.current.querySelector("input, .safe").focus();
  }, []);
  // A request that has been sent cannot be taken back, so nothing may look as if it did that.
  const stay = (event) => action.busy && (event.type === "cancel" || event.key === "Escape") && event.preventDefault();
  useLayoutEffect(() => {
    addEventListener("keydown", stay);
    return () => removeEventListener("keydown", stay);
  }, [action.busy]);
  return html`<dialog ref=${dialog} aria-label=${title} onclose=${onClosed} oncancel=${stay}>
    <form class="stack" onSubmit=${action.run}>
      <h2>${title}</h2>
      ${children}
      <${Problem} error=${action.error} />
      <div class="bar">
        <button type="button" class="safe" disabled=${action.busy} onClick=${close}>${confirm ? "Cancel" : "Close"}</button>
        ${confirm && html`<button class=${danger ? "danger" : "primary"} disabled=${action.busy || !ready}>${confirm}</button>`}
        <span class="muted small" role="status">${action.busy && "Under way, and too late to cancel."}</span>
      </div>
    </form>
  </dialog>`;
}

/** A button that opens a dialog. With `confirm`, the dialog has a button of that name, which runs `onConfirm` once `ready`. */
export function Dialog({ label, name, onOpen, ...dialog }) {
  const [open, setOpen] = useState(false);
  return html`<button type="button" aria-haspopup="dialog" aria-label=${name} onClick=${() => (onOpen?.(), setOpen(true))}>${label}</button>
    ${open && html`<${Opened} ...${dialog} onClosed=${() => setOpen(false)} />`}`;
}

export function Delete({ what, address, then, children }) {
  const remove = () => request("DELETE", address).then(() => goTo(then, [`The ${what} was deleted.`]));
  if (!useMay("admin")) return null;
  return html`<${Dialog} label="Delete" title="Delete this ${what}?" confirm="Delete the ${what}" danger onConfirm=${remove}>
    ${children}<p>This cannot be undone.</p>
  <//>`;
}

function Download({ file: [label, about, address, name] }) {
  const download = useAction(() => save(address, name));
  return html`<button type="button" disabled=${download.busy} onClick=${download.run}>${label}</button>
    <span class="muted small">${about}</span>
    <${Problem} error=${download.error}>Nothing was saved.<//>`;
}

/** Each file is `[label, what it holds, address, name]`. Without a name, it has the server's. */
export const Export = ({ files }) =>
  html`<${Dialog} label="Export" title="Export">
    <div class="downloads">${files.filter(Boolean).map((file) => html`<${Download} file=${file} />`)}</div>
  <//>`;

export const tableFiles = (address, query = {}) => [
  ["CSV", "The results with every digit, for a spreadsheet.", withQuery(address, { ...query, format: "csv" })],
  ["Markdown", "A table for a pull request.", withQuery(address, { ...query, format: "markdown" })],
  ["LaTeX", "A table for an article.", withQuery(address, { ...query, format: "latex" })],
];

export function Copyable({ text }) {
  const [copied, setCopied] = useState(null);
  async function copy(event) {
    // The clipboard is closed to pages without TLS. The text is then selected, ready for Ctrl-C.
    getSelection().selectAllChildren(event.currentTarget.parentElement.previousElementSibling);
    const done = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    setCopied({ text, outcome: done ? "Copied." : "Selected: press Ctrl-C." });
  }
  // A line that broke inside a flag would be misread.
  return html`<pre>${text.split(/(?<= )(--[\w-]{1,24})/).map((part, place) => (place % 2 ? html`<span class="nowrap">${part}</span>` : part))}</pre>
    <div class="bar"><button type="button" onClick=${copy}>Copy</button><span class="muted small" role="status">${copied?.text === text && copied.outcome}</span></div>`;
}
