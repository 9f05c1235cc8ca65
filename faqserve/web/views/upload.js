import { html, useState } from "../vendor/htm-preact.js";
import { formData, path, post, withQuery } from "../api.js";
import { count, score, words } from "../format.js";
import { useAction, useFields, useLoader, useSettled } from "../hooks.js";
import { Card, DropZone, Field, Figures, Heading, Notes, Problem, Table } from "../ui.js";
import { holes, useBankNames } from "./banks.js";

const SHOWN_MODELS = 100;

const nameFrom = (file) => file.name.toLowerCase().split(".")[0].replaceAll(/[^a-z0-9_-]+/g, "-").replace(/^[_-]+/, "");

function describe({ name, ...reading }) {
  const known = Object.entries(reading).filter(([, value]) => value != null && String(value) !== "");
  const facts = known.map(([fact, value]) => `${words(fact).toLowerCase()} ${fact === "separator" ? JSON.stringify(value) : value}`);
  return html`<p class="small"><strong>${name}</strong> <span class="muted">${facts.join(" · ")}</span></p>`;
}

function Preview({ preview }) {
  const { models, questions, observed, scale } = preview;
  const columns = [
    ["Model", (model) => model.name, "text"],
    ["Scores", (model) => count(model.observed), "number"],
    ["Mean", (model) => score(model.mean, scale), "number"],
    ["Date", (model) => model.date ?? "–", "number"],
  ];
  const figures = [
    ["Questions", count(questions), `${count(preview.questions_with_text)} with text`],
    ["Models", count(models.length)],
    ["Holes", holes({ observed, questions, models: models.length }), `${count(observed)} scores`],
  ];
  return html`<${Card} title="How the files were read">
    <${Notes} notes=${preview.warnings} />
    <${Figures} items=${figures} />
    ${preview.files.map(describe)}
    ${models.length > 0 && html`<${Table} name="Models" columns=${columns} rows=${models.slice(-SHOWN_MODELS)} short />`}
  <//>`;
}

export function Upload({ query }) {
  const [values, bind, set] = useFields({ name: query.bank ?? "", layout: "auto" });
  const [files, setFiles] = useState({ history: [], questions: [], choice: 0 });
  const banks = useBankNames().data ?? [];
  const exists = banks.includes(values.name);
  const scale = useSettled(values.scale, 600);
  const body = () => formData({ history: files.history, questions: files.questions, scale, layout: values.layout, donor: values.donor });
  const address = withQuery("previews/bank", { append_to: exists ? values.name : null });
  const preview = useLoader(files.choice ? [files.choice, address, scale, values.layout].join() : null, () => post(address, body()));
  const choose = (part) => (chosen) => {
    setFiles({ ...files, [part]: chosen, choice: files.choice + 1 });
    if (!values.name) set("name", nameFrom(chosen[0]));
  };
  const save = useAction(async () => {
    await post(path`banks/${values.name}/history?create=true`, body());
    location.hash = path`#/banks/${values.name}`;
  });
  return html`<${Heading} title=${query.bank ? `Add history to ${query.bank}` : "Add a bank"} about="CSV, TSV, Parquet, JSON Lines or xlsx. Nothing is stored until you save." />
    <form class="stack" onSubmit=${save.run}>
      <div class="halves">
        <${DropZone} label="History" hint="Drop or choose tables: a row for each model, or for each score." multiple files=${files.history} onFiles=${choose("history")} />
        <${DropZone} label="Questions (optional)" hint="A table of ids with text, group and weight." files=${files.questions} onFiles=${choose("questions")} />
      </div>
      <${Card}>
        <div class="fields">
          <${Field} label="Name" required pattern="[a-z0-9][a-z0-9._\\-]*" hint=${exists ? "This bank exists: the files are added to it." : "Lower-case letters, digits, dots and dashes."} ...${bind("name")} />
          <${Field} label="Scale" placeholder="0,1" hint="The lowest and highest score, such as 1,10." ...${bind("scale")} />
          <${Field} label="Layout" options=${[["auto", "Find out"], ["wide", "A row for each model"], ["long", "A row for each score"]]} ...${bind("layout")} />
          <${Field} label="Borrow from" options=${[["", "No bank"], ...banks.filter((name) => name !== values.name)]} hint="For questions with text and no history." ...${bind("donor")} />
        </div>
      <//>
      <${Problem} error=${preview.error ?? save.error} />
      <div class="bar">
        <button class="primary" disabled=${!preview.data || save.busy || scale !== values.scale}>Save and fit</button>
        ${files.choice > 0 && !preview.data && !preview.error && html`<span class="muted" role="status">Reading the files…</span>`}
      </div>
      ${preview.data && html`<${Preview} preview=${preview.data} />`}
    </form>`;
}
