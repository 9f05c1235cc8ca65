// The controls of forms.

import { html, useMemo, useState } from "./vendor/htm-preact.js";
import { kindOf } from "./logs.js";
import { explained } from "./terms.js";

const MOST_UNSCROLLED = 40;

let fieldCount = 0;

/** A labelled input, or a menu if there are `options`: names, or pairs of a value and a name. */
export function Field({ label, hint, options, lines, ...control }) {
  const id = useMemo(() => `field-${++fieldCount}`, []);
  const shared = { id, "aria-describedby": hint ? `${id}-hint` : undefined, ...control };
  const pairs = options?.map((option) => (Array.isArray(option) ? option : [option, option]));
  return html`<div class="field">
    <label for=${id}>${label}</label>
    ${pairs
      ? html`<select ...${shared}>${pairs.map(([value, name]) => html`<option value=${value}>${name}</option>`)}</select>`
      : lines
        ? html`<textarea rows=${lines} ...${shared}></textarea>`
        : html`<input step=${control.type === "number" ? "any" : undefined} ...${shared} />`}
    ${hint && html`<small id="${id}-hint">${explained(hint)}</small>`}
  </div>`;
}

export const typeOf = (schema) => schema.type ?? schema.anyOf?.[0].type;
export const isNumber = (schema) => ["number", "integer"].includes(typeOf(schema));
export const isBlank = (value) => value == null || value === "";
export const namesIn = (text = "", between = ",") => text.split(between).map((name) => name.trim()).filter(Boolean);
export const numberIn = (value) => (isBlank(value) ? undefined : Number(value));

export const Tick = ({ checked = false, onTick, children }) =>
  html`<label class="tick"><input type="checkbox" checked=${checked} onChange=${(event) => onTick(event.target.checked)} /> ${children}</label>`;

export function Ticks({ label, hint, choices, chosen, onChange }) {
  const tick = (choice) => (ticked) => onChange(ticked ? [...chosen, choice] : chosen.filter((other) => other !== choice));
  return html`<fieldset class="field">
    <legend>${label}</legend>
    <div class="ticks ${choices.length > MOST_UNSCROLLED ? "many" : ""}">${choices.map((choice) => html`<${Tick} checked=${chosen.includes(choice)} onTick=${tick(choice)}>${choice}<//>`)}</div>
    ${hint && html`<small>${hint}</small>`}
  </fieldset>`;
}

const REFUSALS = {
  log: "is a harness's log. It can hold API keys, so nothing was sent.",
  closed: "is packed in a way that a browser cannot look into, and might be a harness's log, so nothing was sent. Unpack it first.",
  unreadable: "cannot be read, so nothing was sent. If it is a folder, choose the tables in it.",
};

/** A browser refuses to send a file that has changed on disk, and what is sent must be what was looked at. */
async function examined(chosen) {
  try {
    const file = new File([await chosen.arrayBuffer()], chosen.name);
    return { file, name: file.name, kind: await kindOf(file.name, file) };
  } catch {
    return { name: chosen.name, kind: "unreadable" };
  }
}

/** Only tables get to `onFiles`. `forLogs` says what to do with a log instead. */
export function DropZone({ label, hint, files, onFiles, forLogs, multiple = false }) {
  const [over, setOver] = useState(false);
  const [refused, setRefused] = useState(null);
  async function take(list) {
    if (!list.length) return;
    const found = await Promise.all(list.slice(0, multiple ? undefined : 1).map(examined));
    const other = found.find(({ kind }) => kind !== "table");
    setRefused(other);
    onFiles(other ? [] : found.map(({ file }) => file));
  }
  function choose({ target }) {
    take([...target.files]);
    // Otherwise choosing the same file again, once it is corrected, would be no change.
    target.value = "";
  }
  const drag = (isOver) => (event) => {
    event.preventDefault();
    setOver(isOver);
    if (event.type === "drop") take([...event.dataTransfer.files]);
  };
  const remove = (file) => () => onFiles(files.filter((other) => other !== file));
  return html`<div class="stack close">
    <label class="drop ${over ? "over" : ""}" onDragOver=${drag(true)} onDragLeave=${drag(false)} onDrop=${drag(false)}>
      <input class="unseen" type="file" multiple=${multiple} onChange=${choose} />
      <strong>${label}</strong>
      <span class="muted small">${hint}</span>
    </label>
    ${files.map((file) => html`<div class="bar apart"><p>${file.name}</p><button type="button" aria-label="Remove ${file.name}" onClick=${remove(file)}>Remove</button></div>`)}
    ${refused && html`<p class="notice error" role="alert">${refused.name} ${REFUSALS[refused.kind]}</p>`}
    ${refused?.kind === "log" && forLogs}
  </div>`;
}
