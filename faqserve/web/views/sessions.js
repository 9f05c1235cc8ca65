import { html, useState } from "../vendor/htm-preact.js";
import { path, withQuery } from "../api.js";
import { bar, count, money, quotedInterval, ratio, score, sessionName, share, thresholdOf, when, words } from "../format.js";
import { useMay, useQueryFields, useResource, useSettled } from "../hooks.js";
import { Badge, Card, Empty, Field, Heading, Loaded, Status, Table } from "../ui.js";
import { useBankNames } from "./banks.js";

const PAGE = 50;
const ENDINGS = { budget: "Budget used", width: "Width reached", exhausted: "All asked", stopped: "Stopped", cost: "Cost cap reached", tokens: "Token cap reached" };

export function SessionStatus({ session }) {
  const { stop_reason: reason, verdict } = session.result;
  const threshold = thresholdOf(session);
  const shown = threshold != null && bar(threshold, session.scale);
  return html`${!reason && html`<${Status} status="running" />`}
    ${ENDINGS[reason] && html`<${Badge}>${ENDINGS[reason]}<//>`}${" "}
    ${verdict && html`<${Badge} tone=${verdict === "above" ? "good" : "warn"}>${words(verdict)} ${shown}<//>`}
    ${reason && shown && !verdict && html`<${Badge}>${reason === "exhausted" && !session.threshold_error ? "Equal to" : "No verdict against"} ${shown}<//>`}`;
}

function estimate({ result, scale }) {
  const mark = result.target === "expected" && html`<div class="muted small" title="The model samples, so this is its mean over all runs">expected</div>`;
  return html`${score(result.quoted.estimate, scale)}${mark}`;
}

function spent({ result }) {
  const tokens = result.tokens != null && html`<div class="muted small">${count(result.tokens)} tokens</div>`;
  const full = result.full_run_cost == null ? undefined : `A full run: about ${money(result.full_run_cost)}`;
  return html`<span title=${full}>${(result.cost != null || !tokens) && money(result.cost)}</span>${tokens}`;
}

const COLUMNS = [
  ["Model", (session) => html`<a href=${path`#/sessions/${session.id}`}>${sessionName(session)}</a>`, "text"],
  ["Bank", (session) => `${session.bank} v${session.bank_version}`, "short wide-only"],
  ["Status", (session) => html`<${SessionStatus} session=${session} />`],
  ["Estimate", estimate, "number"],
  ["Interval to quote", quotedInterval, "number"],
  ["Labels", (session) => count(session.result.scored), "number wide-only"],
  ["Of a full run", (session) => share(session.result.share_of_full_run), "number wide-only"],
  ["Label ratio", (session) => ratio(session.result.label_ratio), "number wide-only"],
  ["Cost", spent, "number wide-only"],
  ["Tags", (session) => session.tags.join(", "), "muted wide-only"],
  ["Started", (session) => when(session.created_at), "short muted wide-only"],
];

export function Sessions({ query }) {
  const [filter, bind] = useQueryFields(query);
  const wanted = useSettled(filter);
  const [older, setOlder] = useState({ cursors: [] });
  const cursors = older.wanted === wanted ? older.cursors : [];
  const sessions = useResource(withQuery("sessions", { ...wanted, groups: false, limit: PAGE, cursor: cursors.at(-1) }), () => 2000);
  const banks = useBankNames();
  function view({ items, next }) {
    if (!items.length && Object.values(wanted).some(Boolean)) return html`<${Empty} title="No session matches these filters" />`;
    if (!items.length) {
      return html`<${Empty} title="No sessions yet">
        <p>A session evaluates one model on a bank. <a href="#/banks">Add a bank</a>, then start one here or from a harness.</p>
      <//>`;
    }
    return html`<${Card}><${Table} name="Sessions" columns=${COLUMNS} rows=${items} /><//>
      <div class="bar">
        ${cursors.length > 0 && html`<button onClick=${() => setOlder({ wanted, cursors: cursors.slice(0, -1) })}>Newer</button>`}
        ${next && html`<button onClick=${() => setOlder({ wanted, cursors: [...cursors, next] })}>Older</button>`}
      </div>`;
  }
  return html`<${Heading} title="Sessions">
      ${useMay("evaluate") && html`<a class="button primary" href=${withQuery("#/new-session", { bank: filter.bank })}>New session</a>`}
    <//>
    <div class="fields" role="search">
      <${Field} label="Model" type="search" placeholder="Part of a name" ...${bind("search")} />
      <${Field} label="Bank" options=${[["", "All"], ...(banks.data ?? [])]} ...${bind("bank")} />
      <${Field} label="Status" options=${[["", "All"], ["running", "Running"], ["finished", "Finished"]]} ...${bind("status")} />
      <${Field} label="Tag" type="search" ...${bind("tag")} />
    </div>
    <${Loaded} from=${sessions} view=${view} keepPrevious />`;
}
