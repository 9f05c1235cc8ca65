// What sessions, suites and races share: the frame of a page, and the columns of a list.

import { html } from "../vendor/htm-preact.js";
import { count, money, when } from "../format.js";
import { Badges, plain } from "../result.js";
import { usersTags } from "../settings.js";
import { Badge, Card, Facts, Heading, Notes, Small } from "../ui.js";

/** `about` goes before the time of the start. */
export function RunHeading({ run, about, reconnecting, children }) {
  return html`<${Heading} title=${plain(run.view.title)} about=${html`${about} · started ${when(run.created_at)}`}>
      <span role="status">${reconnecting ? html`<${Badge} tone="warn">Reconnecting<//>` : html`<${Badges} view=${run.view} />`}</span>
      ${children}
    <//>
    <${Notes} notes=${reconnecting ? ["The connection to the server is lost, so these figures may be out of date."] : []} />`;
}

/** It is open while the run has a next step, which is to connect one. */
export const ConnectHarness = ({ run, children }) =>
  html`<details class="card" open=${run.view.next_step != null}><summary>Connect a harness</summary>${children}</details>`;

/** The run's limits, then `more` items as for `Facts`, and its tags. */
export function Settings({ settings, more }) {
  const items = [
    ["Width", settings.width],
    ["Width of each task", settings.task_width],
    ["Budget", settings.budget && count(settings.budget)],
    ["Max cost", settings.max_cost && money(settings.max_cost)],
    ["Max tokens", settings.max_tokens_total && count(settings.max_tokens_total)],
    ["Waves", settings.waves && `at most ${count(settings.waves)}`],
    ...more,
    ["Tags", usersTags(settings.tags).join(", ")],
  ];
  return html`<${Card} title="Settings"><${Facts} items=${items} /><//>`;
}

const figure = ({ view }, label) => view.figures.find((one) => one.label === label);

/** The figures that say what a run found, which come before those that say what it took. */
export const findings = (run) => run.view.figures.slice(0, run.view.figures.indexOf(figure(run, "Calls")));

export const ABSENT = html`<span class="absent">–</span>`;

/** `address(run)` leads to its page, `tags(run)` stand under its title, and `found` are the columns of what it found. */
export function runColumns(runs, { address, tags, found }) {
  const spent = (label) => runs.some((run) => figure(run, label)) && [label, (run) => figure(run, label)?.value ?? ABSENT, "number"];
  return [
    ["Run", (run) => html`<a href=${address(run)}>${plain(run.view.title)}</a><${Small}>${tags(run).join(" · ")}<//>`, "text"],
    ["Status", (run) => html`<${Badges} view=${run.view} />`, "whole", ""],
    ...found,
    ["Calls", (run) => html`<span>${figure(run, "Calls")?.value ?? "0"}</span><${Small}>${figure(run, "Calls")?.note}<//>`, "calls"],
    spent("Cost"),
    spent("Tokens"),
    ["Started", (run) => when(run.created_at), "short muted wide-only"],
  ];
}
