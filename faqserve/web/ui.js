// The parts that views are built from. Users' text only ever enters them as text nodes.

import { html, useMemo, useState } from "./vendor/htm-preact.js";
import { score, words } from "./format.js";
import { useTitle } from "./hooks.js";

const TONES = { running: "active", fitting: "active", ready: "good", finished: "good", failed: "bad" };
const SIGNS = { active: "● ", good: "✓ ", bad: "✕ ", warn: "! " };
let fieldCount = 0;

export const Badge = ({ tone, children }) =>
  html`<span class="badge ${tone ?? ""}"><span aria-hidden="true">${SIGNS[tone]}</span>${children}</span>`;

export const Status = ({ status }) => html`<${Badge} tone=${TONES[status]}>${words(status)}<//>`;

export function Heading({ title, about, children }) {
  useTitle(title);
  return html`<div class="bar apart">
    <div><h1>${title}</h1>${about && html`<p class="muted">${about}</p>`}</div>
    <div class="bar">${children}</div>
  </div>`;
}

export const Card = ({ title, aside, children }) =>
  html`<section class="card" aria-label=${title}>
    ${title && html`<div class="bar apart"><h2>${title}</h2>${aside}</div>`}${children}
  </section>`;

export const Empty = ({ title, children }) => html`<div class="card state"><h2>${title}</h2>${children}</div>`;

export const Problem = ({ error }) =>
  error ? html`<p class="notice error" role="alert">${error.message ?? error.detail}</p>` : null;

export const Notes = ({ notes }) => notes.map((note) => html`<p class="notice">${note}</p>`);

/** Shows a loader's data through `view`, or why there is none. */
export function Loaded({ from, view, keepPrevious }) {
  const data = from.data ?? (keepPrevious && !from.error ? from.previous : undefined);
  if (data) return html`<${Problem} error=${from.error} />${view(data)}`;
  if (!from.error) return html`<p class="state muted" role="status">Loading…</p>`;
  return html`<${Empty} title=${from.error.status === 404 ? "Not found" : "This could not be loaded"}>
    <p role="alert">${from.error.message}</p>
    <button onClick=${from.reload}>Try again</button>
  <//>`;
}

export const Figures = ({ items }) =>
  html`<dl class="figures">
    ${items.map(([name, value, note]) => html`<div><dt>${name}</dt><dd>${value}<small>${note}</small></dd></div>`)}
  </dl>`;

/** Each column is `[heading, cell(row), class]`. The region takes focus, so that keys can scroll it. */
export const Table = ({ name, columns, rows, short, marked = () => false }) =>
  html`<div class="scroll ${short ? "short" : ""}" role="group" aria-label=${name} tabindex="0">
    <table>
      <thead><tr>${columns.map(([heading, , kind]) => html`<th scope="col" class=${kind}>${heading}</th>`)}</tr></thead>
      <tbody>
        ${rows.map(
          (row) => html`<tr class=${marked(row) ? "marked" : ""}>
            ${columns.map(([, cell, kind]) => html`<td class=${kind}>${cell(row)}</td>`)}
          </tr>`,
        )}
      </tbody>
    </table>
  </div>`;

/** A labelled input, or a menu if there are `options`: names, or pairs of a value and a name. */
export function Field({ label, hint, options, ...control }) {
  const id = useMemo(() => `field-${++fieldCount}`, []);
  const shared = { id, "aria-describedby": hint ? `${id}-hint` : undefined, ...control };
  const pairs = options?.map((option) => (Array.isArray(option) ? option : [option, option]));
  return html`<div class="field">
    <label for=${id}>${label}</label>
    ${pairs
      ? html`<select ...${shared}>${pairs.map(([value, name]) => html`<option value=${value}>${name}</option>`)}</select>`
      : html`<input step=${control.type === "number" ? "any" : undefined} ...${shared} />`}
    ${hint && html`<small id="${id}-hint">${hint}</small>`}
  </div>`;
}

export const typeOf = (schema) => schema.type ?? schema.anyOf?.[0].type;
export const isNumber = (schema) => ["number", "integer"].includes(typeOf(schema));

export const Tick = ({ checked, onTick, children }) =>
  html`<label><input type="checkbox" checked=${checked} onChange=${(event) => onTick(event.target.checked)} /> ${children}</label>`;

export function DropZone({ label, hint, files, onFiles, multiple = false }) {
  const [over, setOver] = useState(false);
  const take = (list) => list.length && onFiles([...list].slice(0, multiple ? undefined : 1));
  const drag = (isOver) => (event) => {
    event.preventDefault();
    setOver(isOver);
    if (event.type === "drop") take(event.dataTransfer.files);
  };
  return html`<label class="drop ${over ? "over" : ""}" onDragOver=${drag(true)} onDragLeave=${drag(false)} onDrop=${drag(false)}>
    <input class="unseen" type="file" multiple=${multiple} onChange=${(event) => take(event.target.files)} />
    <strong>${label}</strong>
    <span class="muted small">${files.length ? files.map((file) => file.name).join(", ") : hint}</span>
  </label>`;
}

export const Progress = ({ of, label }) =>
  html`<div>
    <progress value=${of.progress} aria-label=${label}></progress>
    <p class="muted small">${label}: ${of.step || "waiting for a worker"}</p>
  </div>`;

export function Copyable({ text }) {
  const [copied, setCopied] = useState(null);
  async function copy(event) {
    // The clipboard is closed to pages without TLS. The text is then selected, ready for Ctrl-C.
    getSelection().selectAllChildren(event.currentTarget.parentElement.previousElementSibling);
    await navigator.clipboard?.writeText(text).then(() => setCopied(text), () => {});
  }
  return html`<pre>${text}</pre>
    <div><button type="button" onClick=${copy}>${copied === text ? "Copied" : "Copy"}</button></div>`;
}

/** One row of a forest plot. A filled dot is an exact score, and a ring an estimate. */
export function Range({ of, axis, shade }) {
  const at = (value) => (100 * (value - axis[0])) / (axis[1] - axis[0]);
  return html`<svg class="range" aria-hidden="true">
    ${shade && html`<rect x="${at(shade.low)}%" width="${Math.max(at(shade.high) - at(shade.low), 0.4)}%" y="-8" height="36" />`}
    <line class="rail" x1="0" x2="100%" y1="10" y2="10" />
    <line x1="${at(of.low)}%" x2="${at(of.high)}%" y1="10" y2="10" />
    ${of.estimate != null && html`<circle class=${of.low === of.high ? "exact" : ""} cx="${at(of.estimate)}%" cy="10" r="4" />`}
  </svg>`;
}

export const Axis = ({ axis, scale }) =>
  html`<span class="axis">${axis.map((end) => html`<span>${score(end, scale)}</span>`)}</span>`;
