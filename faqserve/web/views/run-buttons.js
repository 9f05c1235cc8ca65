// The buttons that export, stop or extend a session, a suite or a race.

import { html } from "../vendor/htm-preact.js";
import { Dialog, tableFiles } from "../actions.js";
import { post } from "../api.js";
import { counted, words } from "../format.js";
import { Field, isBlank } from "../forms.js";
import { useFields, useMay } from "../hooks.js";

const LIMITS = {
  width: "Go on until the interval is no wider than this.",
  task_width: "The same for each task.",
  tolerance: "How far behind the true best the winner may be.",
  budget: "The most questions, with those already asked.",
  max_cost: "The most money, with what is already spent.",
  max_tokens_total: "The most tokens, with those already used.",
};

/** What `Export` offers. `name` is that of the report's file. */
export const runFiles = (address, name) => [
  ["Report", "One page with the finding and its chart, to pass on.", `${address}/report`, `${name}.html`],
  ...tableFiles(`${address}/export`),
  ["Questions", "What was asked, with texts and scores, as CSV.", `${address}/export?part=questions&format=csv`],
];

export function Stop({ what, address, onDone }) {
  if (!useMay("evaluate")) return null;
  return html`<${Dialog} label="Stop" title="Stop this ${what}?" confirm="Stop the ${what}" danger onConfirm=${() => post(`${address}/stop`).then(onDone)}>
    <p>The scores so far are kept, and you can extend it later. The interval will be wider than if it had run to its end.</p>
  <//>`;
}

/** `limits` names the fields to offer, and `spent` is how many questions have been asked. */
export function Extend({ what, address, limits, settings, result, spent, onDone }) {
  const [values, bind, set] = useFields({});
  const offered = [...limits, "budget", result.cost != null && "max_cost", result.tokens != null && "max_tokens_total"].filter(Boolean);
  const hasFailed = Object.keys(result.failed ?? {}).length > 0;
  // Such a run has reached none of its limits.
  const canResume = ["stopped", "waves"].includes(result.stop_reason);
  function extend() {
    const given = offered.filter((name) => !isBlank(values[name]));
    if (!given.length && !hasFailed && !canResume) throw new Error("Fill in at least one new limit.");
    // The server wants one limit named, and keeps the others.
    const same = canResume && !given.length ? { budget: settings.budget ?? "none" } : {};
    return post(`${address}/extend`, { ...same, ...Object.fromEntries(given.map((name) => [name, Number(values[name])])) }).then(onDone);
  }
  const field = (name) =>
    html`<${Field} label=${words(name)} type="number" min="0" placeholder=${settings[name] == null ? "" : `was ${settings[name]}`} hint=${[LIMITS[name]]} ...${bind(name)} />`;
  if (!useMay("evaluate")) return null;
  return html`<${Dialog} label="Extend" title="Extend this ${what}" confirm="Extend the ${what}" onConfirm=${extend} onOpen=${() => offered.forEach((name) => set(name, undefined))}>
    <p>It goes on from the ${counted(spent, "question")} that it has asked, once you run its command again. ${canResume || hasFailed ? "Leave the fields empty to go on under the same limits." : "Give at least one new limit."}</p>
    <div class="fields">${offered.map(field)}</div>
    <p class="notice">Each extension after a fixed interval halves the error that the next one may have, so a width takes more questions than in one run.</p>
  <//>`;
}
