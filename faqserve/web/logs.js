// A harness's log can hold API keys, so the browser tells it from a table before anything is sent.
// The signs are those of faqserve_client/formats/sniffing.py, and a test holds the two together.

const HEAD_BYTES = 1 << 20;
const TIME = String.raw`\d{4}-\d\d-\d\dT\d\d[-:]\d\d[-:]\d\d(\.\d+)?`;
const NAMES = [
  new RegExp(String.raw`^(results_${TIME}\.json|samples_.+_${TIME}\.jsonl?)$`),
  /^(per_instance_stats|scenario_state|run_spec)\.json$/,
  /\.eval$/i,
];
const STARTS = [
  /^\s*\{\s*"results"\s*:\s*\{\s*"[^"]+"\s*:\s*\{/,
  /^[\s[]*\{\s*"doc_id"\s*:\s*\d+\s*,\s*"doc"\s*:\s*\{/,
  /^\s*\{.{0,80}"status"\s*:\s*"\w+"\s*,\s*"eval"\s*:\s*\{/s,
  /^\s*\[\s*\{\s*"instance_id"\s*:[^[]*"train_trial_index"[^[]*"stats"\s*:\s*\[/,
  /^\s*\[\s*\{\s*"name"\s*:\s*\{\s*"name"\s*:[^[]*"count"\s*:/,
  // These find a log whose keys were put in another order.
  /^\s*[{[].*?"(lm_eval_version|model_generate_config|adapter_spec|scenario_spec|definition_path)"\s*:/s,
];
// A JSON object with all the signs of one line near its start is a file of lighteval, promptfoo, SWE-bench, Terminal-Bench or Harbor.
const NEAR = 2000;
const OBJECTS = [
  [/"config_general"\s*:\s*\{/],
  [/"results"\s*:\s*\{/, /"(evalId"|version"\s*:\s*\d\s*,\s*"timestamp")/],
  [/"config"\s*:\s*\{/, /"evaluateOptions"/, /"outputPath"/],
  [/"total_instances"/, /"empty_patch_instances"/, /_ids"\s*:\s*\[/],
  [/^\s*\{\s*"(ambiguous_failure|completed)_ids"\s*:\s*\[/],
  [/"results"\s*:\s*\[/, /"trial_name"/, /"task_id"/],
  [/"trial_name"/, /"trial_uri"/, /"config"\s*:\s*\{/],
];
const OF_HARBOR = [/"(n_total_trials|task_name|agent_info)"/, /"(stats|trial_name|agent_result)"/];
const OF_INSPECT = /(^|\/)(header\.json|_journal\/start\.json)$/;
const PACKED = /\.(gz|bz2|xz|zst|zip)$/i;
const TABLE = /\.(csv|tsv|parquet|xlsx)$/i;
// bzip2, Zstandard and xz, which a browser cannot unpack.
const CLOSED = /^(425a683.31415926|28b52ffd|fd377a585a00)/;

const bytesOf = async (blob) => new Uint8Array(await blob.arrayBuffer());
const hex = (bytes) => Array.from(bytes.subarray(0, 8), (byte) => byte.toString(16).padStart(2, "0")).join("");
const hasALogsName = (name) => NAMES.some((pattern) => pattern.test(name.split("/").at(-1).replace(PACKED, "")));

async function unpackedHead(blob, format) {
  const reader = blob.stream().pipeThrough(new DecompressionStream(format)).getReader();
  const chunks = [];
  for (let size = 0; size < HEAD_BYTES; size += chunks.at(-1).length) {
    const { value } = await reader.read().catch(() => ({}));
    if (!value) break;
    chunks.push(value);
  }
  reader.cancel().catch(() => {});
  return new Blob(chunks);
}

/** From the directory at a zip file's end. Null if that cannot be read. */
async function zipMembers(blob) {
  const view = new DataView(await blob.arrayBuffer());
  const [short, long] = [(at) => view.getUint16(at, true), (at) => view.getUint32(at, true)];
  try {
    let end = view.byteLength - 22;
    while (long(end) !== 0x06054b50) end--;
    const members = [];
    for (let at = long(end + 16); long(at) === 0x02014b50; at += 46 + short(at + 28) + short(at + 30) + short(at + 32)) {
      const header = long(at + 42);
      const start = header + 30 + short(header + 26) + short(header + 28);
      const name = new TextDecoder().decode(view.buffer.slice(at + 46, at + 46 + short(at + 28)));
      members.push({ name, method: short(at + 10), content: blob.slice(start, start + long(at + 20)) });
    }
    return members.length ? members : null;
  } catch {
    return null;
  }
}

async function kindOfZip(blob, depth) {
  const members = await zipMembers(blob);
  if (!members) return "closed";
  if (members.some(({ name }) => OF_INSPECT.test(name) || hasALogsName(name))) return "log";
  if (members.some(({ name }) => ["xl/workbook.xml", "faqbank.json"].includes(name))) return "table";
  for (const { name, method, content } of members) {
    if (![0, 8].includes(method)) return "closed";
    const kind = await kindOf(name, method ? await unpackedHead(content, "deflate-raw") : content, depth + 1);
    if (kind !== "table") return kind;
  }
  return "table";
}

/** "log", "table", or "closed" for an archive that might hold either. */
export async function kindOf(name, blob, depth = 0) {
  if (hasALogsName(name)) return "log";
  if (depth > 2) return "closed";
  const head = await bytesOf(blob.slice(0, HEAD_BYTES));
  const magic = hex(head);
  if (magic.startsWith("1f8b")) return kindOf(name.replace(PACKED, ""), await unpackedHead(blob, "gzip"), depth + 1);
  if (magic.startsWith("504b0304")) return kindOfZip(blob, depth);
  if (CLOSED.test(magic)) return TABLE.test(name.replace(PACKED, "")) ? "table" : "closed";
  // Without its zeros and its first mark, UTF-16 reads like UTF-8.
  const text = new TextDecoder().decode(head.filter(Boolean)).replace(/^\uFFFD+/, "");
  const isTar = new TextDecoder().decode(head.subarray(257, 262)) === "ustar";
  const near = text.slice(0, NEAR);
  const objects = /(^|\/)result\.json$/.test(name) ? [...OBJECTS, OF_HARBOR] : OBJECTS;
  const isResult = /^\s*\{/.test(near) && objects.some((signs) => signs.every((sign) => sign.test(near)));
  return isResult || STARTS.some((pattern) => pattern.test(text)) ? "log" : isTar ? "closed" : "table";
}
