// One question, with what each model made of it.

// Text enters the page only here. Control characters, and those that override direction, show as escapes.
function visible(text) {
  return text.replace(/\r\n/g, "\n").replace(/(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu,
    (character) => "\\u" + character.charCodeAt(0).toString(16).padStart(4, "0"));
}

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.flat().map((child) => typeof child === "string" ? visible(child) : child));
  return made;
}

// A text, with the first hits of the search marked.
function marked(text, pattern) {
  if (isCut(text)) {
    const gap = element("span", "gap", `[${counted(text[1], "character")} left to lmtrial export]`);
    return [...marked(text[0], pattern), gap, ...marked(text[2], pattern)];
  }
  const made = [];
  let from = 0;
  for (const hit of pattern ? text.matchAll(pattern) : []) {
    made.push(text.slice(from, hit.index), element("mark", "", hit[0]));
    from = hit.index + hit[0].length;
    if (made.length >= 400) break;
  }
  return [...made, text.slice(from)];
}

function scrollToHits(parent) {
  for (const box of parent.querySelectorAll(".box")) {
    const hit = box.querySelector("mark");
    if (hit) box.scrollTop = hit.offsetTop - box.clientHeight / 3;
  }
}

function folded(title, text, pattern) {
  const made = element("details", "", element("summary", "", title), element("pre", "text box", marked(text, pattern)));
  made.open = holds(text, pattern);
  return made;
}

async function card(task, question, pattern) {
  const [texts, responses] = await Promise.all([task.layers.texts.row(question.at), task.layers.responses.row(question.at)]);
  const heading = element("p", "aside", element("bdi", "", marked(question.id, pattern)));
  if (question.category) heading.append(" · ", element("bdi", "", question.category));
  const asked = element("div", "", heading, texts ? questionText(texts, pattern) : []);
  if (texts && task.promptForms.length) asked.append(promptOnRequest(task, question, texts[0]));
  if (!texts && !task.private) asked.append(element("p", "aside", "Its text is left to lmtrial export."));
  if (!responses && task.hasResponses) asked.append(element("p", "aside", "Its responses are left to lmtrial export."));
  const answers = task.names.map((_, model) => answer(task, question, model, responses?.[model], pattern));
  const className = responses || task.repeats > 1 ? "question responses" : "question";
  return element("article", className, asked, element("div", "answers", answers));
}

function questionText([text, options, key, targets], pattern) {
  const made = [element("p", "text box own", marked(text, pattern))];
  const listed = listsOptions(text, options);
  options.forEach((option, at) => {
    if (listed && at !== key) return;
    const line = element("p", at === key ? "option keyed" : "option",
      element("span", "", letter(at)), element("bdi", "text", marked(option, pattern)));
    if (at === key) line.append(element("small", "", "right answer"));
    made.push(line);
  });
  for (const target of targets) {
    made.push(element("p", "text box target", element("span", "keyed", "Right answer: "), marked(target, pattern)));
  }
  return made;
}

// Whether the text has a line for each option that is nothing but its letter and that option.
function listsOptions(text, options) {
  const lines = new Set(piecesOf(text).join("\n").split("\n").map((line) => line.trim()));
  return options.every((option, at) => !isCut(option)
    && ["%.", "%)", "(%)", "%:"].some((form) => lines.has(`${form.replace("%", letter(at))} ${option.trim()}`)));
}

function promptOnRequest(task, question, ownText) {
  const made = element("details", "prompt", element("summary", "", "The exact prompt"));
  made.addEventListener("toggle", async () => made.append(...await prompts(task, question, ownText)), { once: true });
  return made;
}

async function prompts(task, question, ownText) {
  const row = await task.layers.prompts.row(question.at), made = [];
  if (!row) return [element("p", "aside", "It did not fit in this page. lmtrial plan DIR --prompts FILE writes them all.")];
  const textOf = async (piece) => Array.isArray(piece) ? (await task.layers.prompts.row(piece[0]))[0][piece[1]]
    : piece ?? ownText;
  for (const [form, branches] of row[1].entries()) {
    if (task.promptForms[form]) made.push(element("p", "aside", task.promptForms[form]));
    for (const [turns, choices] of branches) {
      for (const [role, pieces] of turns) {
        if (role) made.push(element("p", "role", role));
        made.push(element("pre", "text", (await Promise.all(pieces.map(textOf))).join("")));
      }
      const scored = choices.flatMap((choice) => [" ", element("code", "text choice", choice)]);
      if (scored.length) made.push(element("p", "aside", "Scored after it:", scored));
    }
  }
  return made;
}

function onScale(task, score) {
  if (task.isShare) return `${(100 * score).toFixed(1)}%`;
  const digits = Math.abs(score) >= 10 ? 2 : 3;
  const number = score.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
  return `${number.replace("-", "−")} ${task.unit}`.trim();
}

// How one repeat fared: its colour, its sign, and both in words.
function outcome(task, question, model, repeat) {
  const code = question.codes[model][repeat], pick = question.picks?.[model][repeat];
  if (code === "h") return { tone: "", sign: "?", words: OUTCOMES.h };
  if (!task.isRightOrWrong) {
    const score = question.scores[model][repeat], words = onScale(task, score);
    const sign = task.isShare ? `${Math.round(100 * score)}%` : String(Number(score.toPrecision(3)));
    return "srw".includes(code) ? { tone: "", sign, words } : { tone: "bad", sign, words: `${words}, ${OUTCOMES[code]}` };
  }
  let words = OUTCOMES[code];
  if ("rw".includes(code) && pick !== undefined) words = pick === null ? "a tie" : typeof pick === "number" ? letter(pick) : words;
  return { tone: code === "r" ? "good" : "bad", sign: code === "r" ? "✓" : code === "w" ? "✗" : "–", words };
}

function answer(task, question, model, responses, pattern) {
  const codes = question.codes[model], name = task.names[model];
  const one = (repeat, label) => {
    const { tone, words } = outcome(task, question, model, repeat);
    const sign = task.isRightOrWrong && tone ? (tone === "good" ? "✓ " : "✗ ") : "";
    return [element("p", tone, `${sign}${label}: ${words}`), ...responses ? response(responses[repeat], pattern) : []];
  };
  if (codes.length === 1) return element("div", "answer", one(0, name));

  const shown = element("div", "repeat");
  const hits = [...codes].map((_, at) => responses && textsOfResponse(responses[at]).some((text) => holds(text, pattern)));
  const buttons = [...codes].map((_, repeat) => {
    const { tone, sign, words } = outcome(task, question, model, repeat);
    const button = element("button", `${tone}${hits[repeat] ? " hit" : ""}`, sign);
    button.title = button.ariaLabel = `Repeat ${repeat + 1}: ${words}`;
    button.addEventListener("click", () => { choose(repeat); scrollToHits(shown); });
    return button;
  });
  function choose(repeat) {
    buttons.forEach((button, at) => button.setAttribute("aria-pressed", at === repeat));
    shown.replaceChildren(...one(repeat, `Repeat ${repeat + 1}`));
  }
  choose(Math.max(hits.indexOf(true), 0));
  const mean = meanScore(question, model);
  const summary = mean === null ? "awaits its labels"
    : task.isRightOrWrong ? `${Math.round(mean * codes.length)} of ${codes.length} right` : `mean ${onScale(task, mean)}`;
  return element("div", "answer", element("p", "summary", `${name}: ${summary}`), element("div", "repeats", buttons), shown);
}

function response([text, thinking, read, reply, tokens, finish], pattern) {
  const length = (each) => counted(piecesOf(each).reduce((sum, piece) => sum + [...piece].length, isCut(each) ? each[1] : 0), "character");
  const facts = [tokens === null ? length(text) : counted(tokens, "token"), FINISHES[finish]].filter(Boolean);
  const about = element("p", "aside", facts.join(", "));
  if (read !== null) about.prepend("Read as ", element("code", "text read", marked(read, pattern)), " · ");
  return [
    about,
    ...thinking ? [folded(`Thinking, ${length(thinking)}`, thinking, pattern)] : [],
    isCut(text) || text?.trim() ? element("pre", "text box response", marked(text, pattern)) : element("p", "aside", "(empty)"),
    ...reply === null ? [] : [folded("The judge's reply", reply, pattern)],
  ];
}
