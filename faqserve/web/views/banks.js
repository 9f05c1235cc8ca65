import { html } from "../vendor/htm-preact.js";
import { get, path, withQuery } from "../api.js";
import { count, share, when } from "../format.js";
import { useLoader, useMay, useResource } from "../hooks.js";
import { LongTable } from "../tables.js";
import { explained } from "../terms.js";
import { Badge, Card, Empty, Heading, Loaded, Small, Status, Tabs } from "../ui.js";

export const BankTabs = ({ current }) =>
  html`<${Tabs} name="Banks" current=${current} pages=${[["#/banks", "On this server"], ["#/catalogue", "Public histories"]]} />`;

async function allBanks() {
  const banks = [];
  for (let page = {}; page.next !== null; banks.push(...page.items)) page = await get(withQuery("banks", { limit: 1000, cursor: page.next }));
  return banks;
}

export const useBanks = (every = 0) => useLoader("banks", allBanks, () => every);

export const isPublic = (bank) => Boolean(bank.settings.catalog);

/** Some sources publish only the factors that were fitted to their models. */
export const isFitOnly = (bank) => isPublic(bank) && !bank.models;

export const usualBank = (banks, wanted) => banks.find(({ name }) => name === wanted) ?? banks.find((bank) => !isPublic(bank)) ?? banks[0];

export const usualWidth = ({ scale }) => String(+((scale[1] - scale[0]) / 20).toPrecision(12));

/** Whether a macro average is possible, and differs from the usual one. Undefined until that is known. */
export function useHasGroups(name, version) {
  const { data } = useResource(name ? withQuery(path`banks/${name}/groups`, { version }) : null);
  return data && data.ungrouped === 0 && data.items.length > 1;
}

/** The models of finished sessions, which need not have joined the history, and then its rows. */
export function useKnownModels(name, version, exceptSession) {
  async function load() {
    const [rows, sessions] = await Promise.all([
      get(withQuery(path`banks/${name}/rows`, { version, limit: 10000 })),
      get(path`sessions?bank=${name}&status=finished&groups=false&limit=500`),
    ]);
    const models = sessions.items.filter(({ id, result }) => result.scored && id !== exceptSession).map(({ model }) => model);
    return [...new Set([...models, ...rows.items.filter(({ info }) => !exceptSession || info.session !== exceptSession).map((row) => row.name)])];
  }
  return useLoader(name, load).data ?? [];
}

export function NoBanks({ title = "No banks yet" }) {
  return html`<${Empty} title=${title}>
    <p>${explained("A bank holds a benchmark's questions and their history.")}</p>
    ${useMay("admin")
      ? html`<p>A <a href="#/sessions">first run</a> makes one by itself. You can also <a href="#/upload">upload earlier results</a>, or <a href="#/catalogue">pull public ones</a>.</p>`
      : html`<p>Only an admin can add one.</p>`}
  <//>`;
}

/**
 * Gives `view` the banks on which a run can start, each as the version that it would get, and then those
 * that are being fitted for the first time.
 */
export function ReadyBanks({ view }) {
  async function load() {
    const all = await allBanks();
    const ready = all.filter((bank) => bank.ready_version).map((bank) => (bank.ready_version === bank.version ? bank : get(path`banks/${bank.name}?version=${bank.ready_version}`)));
    return { ready: await Promise.all(ready), fitting: all.filter((bank) => !bank.ready_version && bank.status === "fitting" && !isPublic(bank)) };
  }
  const banks = useLoader("ready", load, ({ ready, fitting }) => (ready.length && !fitting.length ? 0 : 2000));
  function form({ ready, fitting }) {
    const note = fitting.length > 0 && html`<p class="notice" role="status">Still being fitted, and ready for a run once that is done: ${fitting.map(({ name }) => name).join(", ")}.</p>`;
    return html`${note}${ready.length ? view(ready, fitting) : !note && html`<${NoBanks} title="No bank is ready" />`}`;
  }
  return html`<${Loaded} from=${banks} view=${form} />`;
}

export const holes = (bank) => (bank.models ? share(1 - bank.observed / (bank.models * bank.questions)) : "–");

const borrowed = ({ donor, summary }) => donor && summary?.borrowing && `borrows for ${count(summary.borrowing.matched)} of ${count(summary.borrowing.questions)} questions`;

const COLUMNS = [
  ["Bank", (bank) => html`<a href=${path`#/banks/${bank.name}`}>${bank.name}</a> <span class="muted">v${bank.version}</span> ${isPublic(bank) && html`<${Badge}>Public<//>`}`, "text"],
  ["Status", (bank) => html`<${Status} status=${bank.status} />`],
  ["Questions", (bank) => count(bank.questions), "number"],
  ["Models", (bank) => html`${isFitOnly(bank) ? "a fit" : count(bank.models)}<${Small}>${borrowed(bank)}<//>`, "number"],
  ["Holes", holes, "number wide-only"],
  ["Made", (bank) => when(bank.created_at), "short muted wide-only"],
];

export function Banks() {
  const view = (banks) => (banks.length ? html`<${Card}><${LongTable} name="Banks" columns=${COLUMNS} rows=${banks} /><//>` : html`<${NoBanks} />`);
  return html`<${Heading} title="Banks" lead="The more earlier models a bank's history has, the fewer questions a new model needs.">
      ${useMay("admin") && html`<a class="button primary" href="#/upload">Add a bank</a>`}
    <//>
    <${BankTabs} current="On this server" />
    <${Loaded} from=${useBanks(2000)} view=${view} />`;
}
