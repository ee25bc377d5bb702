// The packed questions. A block is opened when one of its rows is first needed.
const tasks = new Map();

async function inflate(block) {
  const binary = atob(block), bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

class Layer {
  constructor(blocks) {
    this.held = 0;
    this.blocks = blocks.map(([count, packed]) => ({ start: this.held, end: this.held += count, packed }));
  }

  open(block) {
    return block.rows ??= inflate(block.packed);
  }

  async row(at) {
    const block = this.blocks.find((each) => at < each.end);
    return block && (await this.open(block))[at - block.start];
  }

  async all() {
    return (await Promise.all(this.blocks.map((block) => this.open(block)))).flat();
  }
}

async function readTask(index) {
  const task = JSON.parse(document.querySelectorAll("script.task")[index].textContent);
  for (const name in task.layers) task.layers[name] = new Layer(task.layers[name]);
  task.questions = (await task.layers.results.all()).map(([id, category, codes, values], at) =>
    ({ at, id, category, codes, [task.isRightOrWrong ? "picks" : "scores"]: values }));
  task.categories = [...new Set(task.questions.map((question) => question.category))]
    .sort(new Intl.Collator("en", { numeric: true }).compare);
  return task;
}

function taskAt(index) {
  if (!tasks.has(index)) tasks.set(index, readTask(index));
  return tasks.get(index);
}

// A text that lost its middle is its start, the count of characters that are left out, and its end.
const isCut = Array.isArray;
const piecesOf = (text) => isCut(text) ? [text[0], text[2]] : [text ?? ""];
const holds = (text, pattern) => pattern !== null && piecesOf(text).some((piece) => piece.search(pattern) >= 0);
const textsOfQuestion = ([text, options, , targets]) => [text, ...options, ...targets];
const textsOfResponse = (response) => response.slice(0, 4);

// A model's mean score on a question. There is none while a verdict is hidden, so that nothing can go by it.
function meanScore(question, model) {
  const codes = question.codes[model];
  if (codes.includes("h")) return null;
  const scores = question.scores?.[model] ?? [...codes].map((code) => Number(code === "r"));
  return scores.reduce((sum, score) => sum + score) / scores.length;
}
