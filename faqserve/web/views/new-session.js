import { html } from "../vendor/htm-preact.js";
import { path, post } from "../api.js";
import { useAction, useFields, useResource, useSettled } from "../hooks.js";
import { Card, Empty, Field, Heading, Loaded, Problem, Tick } from "../ui.js";
import { PlanEstimate, usePlan } from "./planner.js";

const NUMBERS = ["width", "budget", "threshold", "level"];

function requestBody({ tags = "", ...values }) {
  const given = Object.entries(values).filter(([, value]) => value !== "");
  const body = Object.fromEntries(given.map(([name, value]) => [name, NUMBERS.includes(name) ? Number(value) : value]));
  return { ...body, tags: tags.split(",").map((tag) => tag.trim()).filter(Boolean) };
}

function Form({ banks, chosen }) {
  const first = banks.find((bank) => bank.name === chosen) ?? banks[0];
  const width = String((first.scale[1] - first.scale[0]) / 20);
  const [values, bind, set] = useFields({ bank: first.name, width, level: "0.95", average: "weighted" });
  const bank = banks.find(({ name }) => name === values.bank);
  const plan = usePlan({ ...bank, version: bank.ready_version }, useSettled(Number(values.width)), Number(values.level));
  const rows = useResource(path`banks/${bank.name}/rows?version=${bank.ready_version}`);
  const start = useAction(async () => {
    const session = await post("sessions", requestBody(values));
    location.hash = path`#/sessions/${session.id}`;
  });
  return html`<form class="stack" onSubmit=${start.run}>
    <${Card} title="What to evaluate">
      <div class="fields">
        <${Field} label="Bank" options=${banks.map(({ name }) => name)} ...${bind("bank")} />
        <${Field} label="Model" required hint="Any name that you will recognise." ...${bind("model")} />
        <${Field} label="Parent" list="parents" hint="A close relative, if there is one. It saves many labels." ...${bind("parent")} />
        <${Field} label="Tags" hint="With commas between them." ...${bind("tags")} />
      </div>
      <datalist id="parents">${rows.data?.items.map((row) => html`<option value=${row.name}></option>`)}</datalist>
    <//>
    <${Card} title="When to stop">
      <div class="fields">
        <${Field} label="Width" type="number" min="0" hint="High less low: 0.05 is about ±0.025." ...${bind("width")} />
        <${Field} label="Budget" type="number" min="1" step="1" hint="The most labels to spend." ...${bind("budget")} />
        <${Field} label="Threshold" type="number" hint="Stop once the score is clearly above or below." ...${bind("threshold")} />
        <${Field} label="Confidence" options=${[["0.9", "90%"], ["0.95", "95%"], ["0.99", "99%"]]} ...${bind("level")} />
      </div>
      <${PlanEstimate} from=${plan} />
    <//>
    <details class="card">
      <summary>More settings</summary>
      <div class="fields">
        <${Field} label="Baseline" hint="A second model that answers the same questions. The result is the difference." ...${bind("baseline")} />
        <${Field} label="Average" options=${[["weighted", "Over questions"], ["macro", "Over groups (macro)"]]} ...${bind("average")} />
        <${Tick} checked=${values.add_to_history} onTick=${(ticked) => set("add_to_history", ticked)}>Add the scores to the bank's history<//>
      </div>
    </details>
    <${Problem} error=${start.error} />
    <div class="bar">
      <button class="primary" disabled=${start.busy}>Start session</button>
      <span class="muted small">The next page gives the command that connects your harness.</span>
    </div>
  </form>`;
}

export function NewSession({ query }) {
  const banks = useResource("banks?limit=1000");
  function view({ items }) {
    const ready = items.filter((bank) => bank.ready_version);
    if (ready.length) return html`<${Form} banks=${ready} chosen=${query.bank} />`;
    return html`<${Empty} title="No bank is ready"><a href="#/upload">Add a bank</a><//>`;
  }
  return html`<${Heading} title="New session" /><${Loaded} from=${banks} view=${view} />`;
}
