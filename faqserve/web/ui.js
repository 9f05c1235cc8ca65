// The parts that views are built from. Users' text only ever enters them as text nodes.

import { html } from "./vendor/htm-preact.js";
import { inPlainWords } from "./errors.js";
import { words } from "./format.js";
import { useTitle } from "./hooks.js";
import { explained } from "./terms.js";

const TONES = { running: "active", fitting: "active", ready: "good", finished: "good", failed: "bad" };
const SIGNS = { active: "● ", good: "✓ ", bad: "✕ ", warn: "! " };

export const Badge = ({ tone, children }) =>
  html`<span class="badge ${tone ?? ""}"><span aria-hidden="true">${SIGNS[tone]}</span>${children}</span>`;

export const Status = ({ status }) => html`<${Badge} tone=${TONES[status]}>${words(status)}<//>`;

/** `lead` is the page's one sentence, and `about` a line of smaller facts. */
export function Heading({ title, about, lead, children }) {
  useTitle(title);
  return html`<div class="bar apart">
      <div><h1>${title}</h1>${about && html`<p class="muted">${about}</p>`}</div>
      <div class="bar">${children}</div>
    </div>
    ${lead && html`<p class="lead">${explained(lead)}</p>`}`;
}

export const Aside = ({ children }) => html`<p class="muted small">${explained(children)}</p>`;

export const Small = ({ children }) => (children ? html`<div class="muted small">${children}</div>` : null);

/** Each page is `[address, name]`. */
export const Tabs = ({ name, pages, current }) =>
  html`<nav class="tabs" aria-label=${name}>
    ${pages.map(([address, title]) => html`<a href=${address} aria-current=${title === current ? "page" : undefined}>${title}</a>`)}
  </nav>`;

export const Card = ({ title, aside, children }) =>
  html`<section class="card" aria-label=${title}>
    ${title && html`<div class="bar apart"><h2>${title}</h2>${aside}</div>`}${children}
  </section>`;

export const Empty = ({ title, children }) => html`<div class="card state"><h2>${title}</h2>${children}</div>`;

/** `error` is an exception, or the failure that a job or a bank has stored. */
export const Problem = ({ error, children }) =>
  error ? html`<p class="notice error" role="alert">${error.message ?? inPlainWords(error.detail)} ${children}</p>` : null;

export const Notes = ({ notes }) => notes.map((note) => html`<p class="notice">${typeof note === "string" ? inPlainWords(note) : note}</p>`);

/** Shows a loader's data through `view`, or why there is none. */
// Without an element that stays, Preact can misplace what follows when one child turns into several.
export const Loaded = (props) => html`<div class="contents">${contentOf(props)}</div>`;

function contentOf({ from, view, keepPrevious }) {
  const data = from.data ?? (keepPrevious && !from.error ? from.previous : undefined);
  if (data) return html`<${Problem} error=${from.error}>What follows may be out of date.<//>${view(data)}`;
  if (!from.error) return html`<p class="state muted" role="status">Loading…</p>`;
  return html`<${Empty} title=${from.error.status === 404 ? "Not found" : "This could not be loaded"}>
    <p role="alert">${from.error.message}</p>
    <button type="button" onClick=${from.reload}>Try again</button>
  <//>`;
}

/** Each item is `[name, value, note]`, and one that is false is left out. */
export const Figures = ({ items }) =>
  html`<dl class="figures">
    ${items.filter(Boolean).map(([name, value, note]) => html`<div><dt>${explained(name)}</dt><dd><span>${value}</span><small>${explained(note)}</small></dd></div>`)}
  </dl>`;

/** Each item is `[name, value]`, and one without a value is left out. */
export const Facts = ({ items }) =>
  html`<dl class="facts">
    ${items.filter(([, value]) => value || value === 0).map(([name, value]) => html`<dt>${explained(name)}</dt><dd>${value}</dd>`)}
  </dl>`;

export const Progress = ({ of, label }) =>
  html`<div>
    <progress value=${of.progress} aria-label=${label}></progress>
    <p class="muted small">${label}: ${of.step || "waiting for a worker"}</p>
  </div>`;
