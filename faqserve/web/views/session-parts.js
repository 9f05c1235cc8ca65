// The cards under a session's result.

import { html } from "../vendor/htm-preact.js";
import { get, path } from "../api.js";
import { bar, fixed, possible } from "../format.js";
import { useLoader, useResource } from "../hooks.js";
import { byNames, plain, ResultTable } from "../result.js";
import { Axis, axisFor, Range, Table } from "../tables.js";
import { explained } from "../terms.js";
import { Aside, Badge, Card, Problem } from "../ui.js";
import { Match } from "./borrowing.js";
import { Settings } from "./run.js";

// A score this far from its prediction, on a scale of 0 to 1, is marked.
const SURPRISE = 0.75;
const RECENT = 30;
const METHODS = { random: "A plain random sample", paper: "That of the paper, for comparison" };

/** Details that the events do not carry are asked for again while the session runs, and at each change after. */
function useDetails(session, address) {
  const isRunning = session.status === "running";
  const { previous, error } = useLoader(`${address} ${isRunning || session.revision}`, () => get(address), () => (isRunning ? 1500 : 0));
  return { ...previous, error };
}

/** Only the study knows its kind and its title. */
export function PartOf({ session: { study } }) {
  const found = useResource(study ? path`studies/${study}` : null).data;
  return found && html`${` · part of the ${found.kind} `}<a href=${path`#/studies/${study}`}>${plain(found.view.title)}</a>`;
}

export function Groups({ session }) {
  const { items, table, error } = useDetails(session, path`sessions/${session.id}/groups`);
  if (!table?.rows.length) return null;
  const { scale, baseline } = session;
  const [groups, mark] = [byNames(items), baseline ? 0 : null];
  const axis = axisFor(items, possible(scale, baseline), mark);
  const plot = [html`<${Axis} axis=${axis} scale=${scale} />`, (name) => html`<${Range} of=${groups.get(name)} axis=${axis} mark=${mark} />`, "plot"];
  return html`<${ResultTable} table=${table} plot=${plot} notes=${[baseline && "The upright line marks no difference."]} short>
    <${Problem} error=${error}>What follows may be out of date.<//>
  <//>`;
}

export function Recent({ session }) {
  const { items: draws } = useDetails(session, path`sessions/${session.id}/draws?order=newest&texts=true&limit=${RECENT + session.pending.length}`);
  if (!draws?.length) return null;
  const [low, high] = session.scale;
  const outcome = (draw) => (draw.score == null || (session.baseline && draw.baseline_score == null) ? null : draw.score - (draw.baseline_score ?? 0));
  const expected = (draw) => (session.baseline ? 0 : low) + draw.prediction * (high - low);
  const isSurprise = (draw) => outcome(draw) != null && Math.abs(outcome(draw) - expected(draw)) >= SURPRISE * (high - low);
  const isUnused = (draw) => session.status === "finished" && outcome(draw) != null && !draw.counted;
  const mark = (draw) => html`${isSurprise(draw) && html`<${Badge} tone="warn">Surprise<//>`} ${isUnused(draw) && html`<${Badge}>Too late to count<//>`}`;
  const missing = html`<span class="muted">${session.status === "running" ? "waiting" : "none"}</span>`;
  const columns = [
    ["Question", (draw) => html`<span class="clamp" title=${draw.question}>${draw.text ?? draw.question}</span>${mark(draw)}`, "text"],
    ["Predicted", (draw) => fixed(expected(draw), 2), "number"],
    [session.baseline ? "Difference" : "Score", (draw) => (outcome(draw) == null ? missing : bar(outcome(draw), session.scale)), "number"],
  ];
  return html`<${Card} title="Recent questions">
    <${Table} name="Questions" columns=${columns} rows=${draws} short />
    <${Aside}>${"Questions are chosen for being hard to predict, so their plain mean is not the score, and a surprise is no fault."}<//>
  <//>`;
}

function joining({ add_to_history: wanted, history_status: status, history_version: version, bank }) {
  if (status === "added") return html`Yes, in <a href=${path`#/banks/${bank}?version=${version}`}>version ${version}</a> of the bank.`;
  if (status === "skipped") return "No: it has no score on the bank's present questions and settings.";
  if (status === "waiting") return "Not yet: its scores will be in the bank's next version.";
  return wanted ? "Not yet: its scores join once it has finished." : "No: it was not asked to.";
}

export function SessionSettings({ session }) {
  const bank = useResource(path`banks/${session.bank}?version=${session.bank_version}`).data;
  const more = [
    ["Borrowed history", bank?.donor && html`<${Match} bank=${bank} />`],
    ["Parent", session.parent],
    ["A failed call scores", session.failure_score],
    ["Method", explained(METHODS[session.method])],
    ["Seed", Number.isSafeInteger(session.seed) && String(session.seed)],
    ["Joined the history", joining(session)],
  ];
  return html`<${Settings} settings=${session} more=${more} />`;
}
