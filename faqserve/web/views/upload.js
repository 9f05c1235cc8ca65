import { html, useState } from "../vendor/htm-preact.js";
import { formData, get, path, post, request, withQuery } from "../api.js";
import { count, counted, score, words } from "../format.js";
import { DropZone, Field } from "../forms.js";
import { useAction, useFields, useLoader, useResource, useSettled } from "../hooks.js";
import { goTo } from "../navigation.js";
import { LongTable } from "../tables.js";
import { Badge, Card, Figures, Heading, Notes, Problem } from "../ui.js";
import { holes, useBanks } from "./banks.js";
import { LogsCommand } from "./commands.js";

const READING = ["scale", "layout", "model_column", "question_column", "score_column"];
const RECORDED = ["task", "metric"];
const CHANGES = [["", "Choose…"], ["append", "Add the files to it"], ["replace", "Replace it with the files"]];
const MOST_NAMED = 5;

const nameFrom = (file) => (file?.name ?? "").toLowerCase().split(".")[0].replaceAll(/[^a-z0-9_-]+/g, "-").replace(/^[_-]+/, "");

function describe({ name, ...reading }) {
  const known = Object.entries(reading).filter(([, value]) => value != null && String(value) !== "");
  const shown = (fact, value) => (fact === "separator" || (typeof value === "object" && !Array.isArray(value)) ? JSON.stringify(value) : [value].flat().join(", "));
  return html`<p class="small"><strong>${name}</strong> <span class="muted">${known.map(([fact, value]) => `${words(fact).toLowerCase()} ${shown(fact, value)}`).join(" · ")}</span></p>`;
}

/** The server's warnings count every loss. This names the models. */
function lostBy(preview, had) {
  const staying = new Set(preview.models.map(({ name }) => name));
  const lost = [...had].filter((name) => !staying.has(name));
  const named = lost.slice(0, MOST_NAMED).join(", ") + (lost.length > MOST_NAMED ? " and others" : "");
  return lost.length ? [html`The files lack ${counted(lost.length, "model")} of the bank: ${named}.`] : [];
}

function Preview({ preview, bank, isReplaced }) {
  const { models, questions, observed, scale } = preview;
  const rows = useResource(bank ? path`banks/${bank.name}/rows?version=${bank.version}&limit=100000` : null).data?.items;
  const had = rows && new Set(rows.map(({ name }) => name));
  const isNew = (model) => had && !had.has(model.name);
  const added = models.filter(isNew);
  const columns = [
    ["Model", (model) => html`${model.name} ${isNew(model) && html`<${Badge} tone="active">New<//>`}`, "text"],
    ["Scores", (model) => count(model.observed), "number"],
    ["Mean", (model) => score(model.mean, scale), "number"],
    ["Date", (model) => model.date ?? "–", "number"],
  ];
  const figures = [
    ["Questions", count(questions), `${count(preview.questions_with_text)} with text`],
    ["Models", count(models.length), had && `${count(added.length)} new`],
    ["Holes", holes({ observed, questions, models: models.length }), `${count(observed)} scores are there`],
  ];
  return html`<${Card} title="How the files were read">
    <${Notes} notes=${[...(isReplaced && had ? lostBy(preview, had) : []), ...preview.warnings]} />
    <${Figures} items=${figures} />
    ${preview.files.map(describe)}
    ${models.length > 0 && html`<${LongTable} name="Models" columns=${columns} rows=${[...added, ...models.filter((model) => !isNew(model))]} short />`}
  <//>`;
}

export function Upload({ query }) {
  const [typed, bind] = useFields({ name: query.bank, layout: "auto" });
  const [files, setFiles] = useState({ history: [], questions: [], choice: 0 });
  // What to do with a bank that exists is chosen for that bank alone.
  const [decision, decide] = useState({ name: query.bank, change: query.change === "replace" ? "replace" : "append" });
  const banks = useBanks();
  const name = typed.name ?? nameFrom(files.history[0] ?? files.questions[0]);
  const bank = banks.data?.find((one) => one.name === name);
  const change = !bank ? "new" : decision.name === name ? decision.change : "";
  const keepsScale = change === "replace" && !files.history.some((file) => file.name.endsWith(".faqbank"));
  const given = { ...typed, scale: typed.scale || (keepsScale ? String(bank.scale) : "") };
  const reading = JSON.stringify(Object.fromEntries(READING.map((field) => [field, given[field]])));
  const stated = RECORDED.filter((setting) => typed[setting]?.trim()).map((setting) => [setting, typed[setting].trim()]);
  const recorded = stated.length ? JSON.stringify(Object.fromEntries(stated)) : "";
  const body = () => formData({ history: files.history, questions: files.questions, ...JSON.parse(reading), donor: typed.donor, settings: recorded });
  const hasFiles = files.history.length + files.questions.length > 0;
  const onlyBorrows = change === "append" && !hasFiles && Boolean(typed.donor);
  const address = withQuery("previews/bank", { append_to: change === "append" ? name : null, replace: change === "replace" ? name : null });
  const settledRecord = useSettled(recorded, 400);
  const isSettled = useSettled(reading, 400) === reading;
  const preview = useLoader(hasFiles && isSettled && banks.data ? [files.choice, address, reading, settledRecord, change === "replace" && typed.donor].join() : null, () => post(address, body()));
  const choose = (part) => (chosen) => setFiles((last) => ({ ...last, [part]: chosen, choice: last.choice + 1 }));
  const save = useAction(async () => {
    const bankPath = path`banks/${name}`;
    if (change === "new" && (await get(withQuery("banks", { search: name, limit: 1000 }))).items.some((one) => one.name === name)) {
      banks.reload();
      throw new Error("A bank of this name has just been made. Choose what to do with it, or another name.");
    }
    // A bank that has been deleted since the form was opened must not come back with these files alone.
    const create = change === "new";
    const made = await (change === "replace" ? request("PUT", withQuery(bankPath, { create }), body()) : post(withQuery(`${bankPath}/history`, { create }), body()));
    const isSame = made.version === bank?.version;
    goTo(`#/${bankPath}`, [...(isSame ? ["The bank already had all of this, so nothing changed."] : []), ...made.warnings]);
  });
  const title = !query.bank ? "Add a bank" : query.change === "replace" ? `Replace ${query.bank}` : `Add history to ${query.bank}`;
  const forLogs = html`<${LogsCommand} bank=${name} />`;
  const others = (banks.data ?? []).map((one) => one.name).filter((other) => other !== name);
  return html`<${Heading} title=${title} lead="Choose a table of earlier models' scores, and check how it was read: nothing is stored until you save." />
    <form class="stack" onSubmit=${save.run}>
      <div class="halves">
        <${DropZone} label="History" hint="Drop or choose CSV, TSV, Parquet, JSON Lines or xlsx: a row for each model, or for each score." multiple files=${files.history} onFiles=${choose("history")} forLogs=${forLogs} />
        <${DropZone} label="Questions (optional)" hint="A table of ids with text, group and weight." files=${files.questions} onFiles=${choose("questions")} forLogs=${forLogs} />
      </div>
      <${Card}>
        <div class="fields">
          <${Field} label="Name" required pattern="[a-z0-9][a-z0-9._\\-]*" hint="Lower-case letters, digits, dots and dashes." ...${bind("name")} value=${name} />
          ${bank && html`<${Field} label="This bank exists" required options=${CHANGES} hint="Or give the new one another name." value=${change} onInput=${(event) => decide({ name, change: event.target.value })} />`}
          <${Field} label="Scale" placeholder=${bank && change ? String(bank.scale) : "0,1"} hint="The lowest and highest score, such as 1,10." ...${bind("scale")} />
          <${Field} label="Borrow from" options=${[["", change === "append" && bank.donor ? `${bank.donor}, as before` : "No bank"], ...others]} hint="Its history guides where the questions match." ...${bind("donor")} />
        </div>
      <//>
      <details class="card">
        <summary>If the table is misread</summary>
        <div class="fields">
          <${Field} label="Layout" options=${[["auto", "Find out"], ["wide", "A row for each model"], ["long", "A row for each score"]]} ...${bind("layout")} />
          ${READING.slice(2).map((column) => html`<${Field} label=${words(column)} placeholder="Find out" ...${bind(column)} />`)}
        </div>
      </details>
      <details class="card">
        <summary>How the scores were made</summary>
        <div class="fields">${RECORDED.map((setting) => html`<${Field} label=${words(setting)} hint="As your harness names it." ...${bind(setting)} />`)}</div>
      </details>
      <${Problem} error=${banks.error ?? preview.error} />
      ${preview.data && html`<${Preview} preview=${preview.data} bank=${change ? bank : undefined} isReplaced=${change === "replace"} />`}
      <${Problem} error=${save.error} />
      <div class="bar">
        <button class="primary" disabled=${!(preview.data || onlyBorrows) || save.busy || !change}>${change === "replace" ? "Replace the bank" : change === "append" ? "Add to the bank" : "Save the bank"}</button>
        ${hasFiles && !preview.data && !preview.error && html`<span class="muted" role="status">Reading the files…</span>`}
        ${!change && html`<span class="muted" role="status">First say what to do with the bank that has this name.</span>`}
      </div>
    </form>`;
}
