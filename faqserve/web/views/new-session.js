import { html } from "../vendor/htm-preact.js";
import { path, post, schemaOf } from "../api.js";
import { useAction, useFields, useLoader, useResource, useSettled } from "../hooks.js";
import { Card, Empty, Field, Heading, Loaded, Problem, Tick, isNumber, typeOf } from "../ui.js";
import { PlanEstimate, usePlan } from "./planner.js";

function requestBody({ tags = "", ...values }, settings) {
  const given = Object.entries(values).filter(([, value]) => value !== "");
  const body = Object.fromEntries(given.map(([name, value]) => [name, isNumber(settings[name]) ? Number(value) : value]));
  return { ...body, tags: tags.split(",").map((tag) => tag.trim()).filter(Boolean) };
}

/** The settings whose declaration puts them in this section of the form. */
function Settings({ section, settings, fields: [values, bind, set] }) {
  return Object.entries(settings).map(([name, schema]) => {
    if (schema["x-section"] !== section) return null;
    if (typeOf(schema) === "boolean") return html`<${Tick} checked=${values[name]} onTick=${(ticked) => set(name, ticked)}>${schema.description}<//>`;
    const options = Object.entries(schema["x-choices"]);
    const typed = options.length ? { options } : isNumber(schema) ? { type: "number", step: typeOf(schema) === "integer" ? 1 : "any" } : {};
    return html`<${Field} label=${schema.title} hint=${schema.description} ...${typed} ...${bind(name)} />`;
  });
}

function Form({ banks, chosen, settings }) {
  const first = banks.find((bank) => bank.name === chosen) ?? banks[0];
  const width = String((first.scale[1] - first.scale[0]) / 20);
  const chosenFromLists = Object.entries(settings).filter(([, schema]) => Object.keys(schema["x-choices"] ?? {}).length);
  const fields = useFields({ ...Object.fromEntries(chosenFromLists.map(([name, schema]) => [name, String(schema.default)])), bank: first.name, width });
  const [values, bind, set] = fields;
  const bank = banks.find(({ name }) => name === values.bank);
  const plan = usePlan({ ...bank, version: bank.ready_version }, useSettled(Number(values.width)), Number(values.level), values.sampled);
  const rows = useResource(path`banks/${bank.name}/rows?version=${bank.ready_version}`);
  const start = useAction(async () => {
    const session = await post("sessions", requestBody(values, settings));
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
        <${Settings} section="stop" settings=${settings} fields=${fields} />
      </div>
      <${PlanEstimate} from=${plan} />
    <//>
    <details class="card">
      <summary>More settings</summary>
      <div class="fields">
        <${Settings} section="more" settings=${settings} fields=${fields} />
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
  const schema = useLoader("settings", () => schemaOf("SessionRequest"));
  function view({ items }) {
    const ready = items.filter((bank) => bank.ready_version);
    if (ready.length) return html`<${Loaded} from=${schema} view=${({ properties }) => html`<${Form} banks=${ready} chosen=${query.bank} settings=${properties} />`} />`;
    return html`<${Empty} title="No bank is ready"><a href="#/upload">Add a bank</a><//>`;
  }
  return html`<${Heading} title="New session" /><${Loaded} from=${banks} view=${view} />`;
}
