import { html } from "../vendor/htm-preact.js";
import { get, path } from "../api.js";
import { count, percent, when } from "../format.js";
import { useLoader, useMay, useResource } from "../hooks.js";
import { Card, Empty, Heading, Loaded, Status, Table } from "../ui.js";

export const useBankNames = () => useLoader("names", async () => (await get("banks?limit=1000")).items.map((bank) => bank.name));

export const holes = (bank) => (bank.models ? percent(1 - bank.observed / (bank.models * bank.questions)) : "–");

export const SIZE_COLUMNS = [
  ["Status", (bank) => html`<${Status} status=${bank.status} />`],
  ["Questions", (bank) => count(bank.questions), "number"],
  ["Models", (bank) => count(bank.models), "number"],
  ["Holes", holes, "number wide-only"],
  ["Made", (bank) => when(bank.created_at), "short muted wide-only"],
];

export function Banks() {
  const banks = useResource("banks?limit=1000", () => 2000);
  const name = (bank) => html`<a href=${path`#/banks/${bank.name}`}>${bank.name}</a> <span class="muted">v${bank.version}</span>`;
  const view = ({ items }) =>
    items.length
      ? html`<${Card}><${Table} name="Banks" columns=${[["Bank", name, "text"], ...SIZE_COLUMNS]} rows=${items} /><//>`
      : html`<${Empty} title="No banks yet">
          <p>A bank is a set of questions with earlier models' scores. Upload a table, or add harness logs with <code>faqserve bank add</code>.</p>
        <//>`;
  return html`<${Heading} title="Banks">${useMay("admin") && html`<a class="button primary" href="#/upload">Add a bank</a>`}<//>
    <${Loaded} from=${banks} view=${view} />`;
}
