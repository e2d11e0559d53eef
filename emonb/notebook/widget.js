// The labelling widget's front end. Users' text only ever goes into textContent.
const KEYS = "1234567890";
const HEARING = 300; // Milliseconds. An answer that comes sooner was meant for the clip before.
const PATIENCE = 3000; // Milliseconds without a reply, after which we say that nothing was saved.

const add = (parent, tag, properties = {}) => parent.appendChild(Object.assign(document.createElement(tag), properties));

// A waveform with a moving cursor. It plays the clip, or the clip with its surroundings.
function makePlayer(parent) {
  const wave = add(parent, "div", { className: "emonb-wave", role: "img", ariaLabel: "Waveform" });
  const [bars, cursor] = [add(wave, "div"), add(wave, "span")];
  const audio = add(parent, "audio", { controls: true });
  let view;
  let span = [0, 1]; // The part of the waveform that is loaded.

  const play = (around = false, from = 0) => {
    span = around ? [0, 1] : view.span;
    URL.revokeObjectURL(audio.src);
    audio.src = URL.createObjectURL(new Blob([around ? view.around : view.sound], { type: "audio/wav" }));
    audio.currentTime = from;
    audio.play().catch(() => {}); // A browser may refuse until the first click.
  };
  const follow = () => {
    cursor.style.left = `${100 * (span[0] + audio.currentTime / view.seconds)}%`;
    if (!audio.paused) requestAnimationFrame(follow);
  };
  audio.onplay = audio.onseeked = follow;
  wave.onclick = (event) => {
    const place = (event.clientX - wave.getBoundingClientRect().left) / wave.clientWidth;
    const outside = place < view.span[0] || place > view.span[1];
    play(outside, (place - (outside ? 0 : view.span[0])) * view.seconds);
  };
  const show = (next) => {
    view = next;
    bars.replaceChildren();
    view.waveform.forEach((height, i) => {
      const place = (i + 0.5) / view.waveform.length;
      const className = place < view.span[0] || place > view.span[1] ? "" : "emonb-inside";
      add(bars, "i", { className }).style.height = `${Math.max(100 * height, 1)}%`;
    });
    wave.hidden = audio.hidden = view.finished;
    view.finished ? audio.pause() : play();
  };
  return { audio, play, show };
}

// A panel takes the answer to one kind of question. It may act only while `heard()`, and answers by `send(labels)`.
// Its `reset` clears a half-given answer, and its `digit` and `commands` are what the keys do.
function makeChoice({ parent, actions, button, heard, send }, { classes }) {
  let [chosen, wanted] = [[], 1];
  // Only the first of two classes is ever highlighted. What is saved is said by the kernel's reply.
  const mark = () => {
    both.ariaPressed = wanted === 2;
    classes.forEach((name, i) => (buttons[i].ariaPressed = chosen.includes(name)));
  };
  const choose = (name, shift) => {
    if (!name || !heard()) return;
    if (shift) wanted = 2;
    chosen = chosen.includes(name) ? [] : [...chosen, name];
    chosen.length >= wanted ? send(chosen) : mark();
  };
  const reset = (count = 1) => (([chosen, wanted] = [[], count]), mark());
  const commands = { t: () => reset(3 - wanted) };
  const buttons = classes.map((name, i) => button(parent, KEYS[i] ? `${name} (${KEYS[i]})` : name, (event) => choose(name, event.shiftKey)));
  const both = button(actions, "Two at once (t)", commands.t);
  return { reset, commands, digit: (key, shift) => choose(classes[KEYS.indexOf(key)], shift) };
}

// A short scale has a button for each point, and is saved with the last press. A long one has a slider, and a Save.
function makeRating({ parent, actions, button, heard, send }, { scales, low, high }) {
  const steps = high - low;
  const stepped = [low, high].every(Number.isInteger) && steps >= 2 && steps <= 10 && !(low === -1 && high === 1);
  const points = stepped ? Array.from({ length: steps + 1 }, (_, i) => low + i) : [];
  const keys = points.map((point, i) => (low >= 0 && high <= 10 ? `${point}`.replace(/^10$/, low ? "0" : "") : KEYS[i]));
  let values = [];
  const next = () => scales.findIndex((_, i) => values[i] === undefined);
  const mark = () => rows.forEach((show, i) => show(values[i], i === next()));
  const save = () => heard() && next() < 0 && send(values);
  const rate = (i, value) => {
    if (heard()) values[i] = value;
    mark();
    if (stepped) save();
  };
  const rows = scales.map((name, i) => {
    const row = add(parent, "div", { className: "emonb-scale", role: "group", ariaLabel: name });
    add(row, "span", { textContent: name });
    const buttons = points.map((point, k) => button(row, !keys[k] || keys[k] === `${point}` ? point : `${point} (${keys[k]})`, () => rate(i, point)));
    const slider = add(row, "input", { type: "range", min: low, max: high, step: steps / 100, ariaLabel: name, hidden: stepped });
    const shown = add(row, "output", { hidden: stepped });
    slider.oninput = slider.onclick = () => rate(i, slider.valueAsNumber);
    return (value, current) => {
      row.ariaCurrent = current;
      buttons.forEach((each, k) => (each.ariaPressed = points[k] === value));
      [slider.value, shown.value] = [value ?? (low + high) / 2, value ?? `${low} to ${high}`];
    };
  });
  if (!stepped) button(actions, "Save (Enter)", save);
  const digit = (key) => keys.includes(key) && next() >= 0 && rate(next(), points[keys.indexOf(key)]);
  return { reset: () => ((values = []), mark()), commands: stepped ? {} : { enter: save }, digit };
}

function render({ model, el }) {
  const box = add(el, "div", { className: "emonb-labeller", tabIndex: 0 });
  const stage = add(box, "p", { className: "emonb-stage" });
  const player = makePlayer(box);
  const [parent, actions] = [add(box, "fieldset"), add(box, "div")];
  const saved = add(box, "p", { className: "emonb-saved", role: "status" });
  const problem = add(box, "p", { className: "emonb-problem", role: "alert" });
  const [bar, count, notes] = [add(box, "progress"), add(box, "p"), add(box, "div", { className: "emonb-notes" })];
  const view = () => model.get("view");
  let [shownAt, waiting] = [0, null];

  const send = (action, labels = []) => {
    panel.reset();
    if (waiting) return; // A second answer would land on a clip that has not been heard.
    saved.textContent = "Saving…";
    waiting = setTimeout(() => {
      saved.textContent = "";
      problem.textContent = "Not saved: the kernel does not answer. If it has died, restart it and run the cell again.";
    }, PATIENCE);
    model.send({ action, labels, turn: view().turn });
  };
  const heard = () => performance.now() - shownAt > HEARING && !view().finished && !waiting;
  const button = (parent, textContent, act) =>
    add(parent, "button", { textContent, onclick: (event) => event.detail > 1 || (box.focus(), act(event)) });
  const tools = { parent, actions, button, heard, send: (labels) => send("answer", labels) };
  const panel = (view().question.scales ? makeRating : makeChoice)(tools, view().question);
  const commands = {
    ...panel.commands,
    r: () => view().finished || player.play(),
    c: () => view().around.byteLength && player.play(true),
    s: () => heard() && send("answer"),
    u: () => send("undo"),
  };
  button(actions, "Replay (r)", commands.r);
  const context = button(actions, "With context (c)", commands.c);
  button(actions, "Skip (s)", commands.s);
  button(actions, "Undo (u)", commands.u);

  // Keys are ours while the widget is in sight and nobody is typing. We listen before JupyterLab, which has its own.
  const onKey = (event) => {
    const { top, bottom } = box.getBoundingClientRect();
    const page = event.target === document.body ? document.body : event.target.closest?.(".jp-Notebook");
    const near = page?.contains(box) && bottom > 0 && top < innerHeight && !event.target.closest(".emonb-labeller");
    const typing = event.target.isContentEditable || event.target.matches?.("input:not([type=range]), textarea, select");
    if (!(box.contains(event.target) || near) || typing || event.ctrlKey || event.metaKey || event.altKey) return;
    const digit = /^(?:Digit|Numpad)(\d)$/.exec(event.code);
    const letter = /^([a-z]|Enter)$/i.test(event.key) ? event.key : event.code.replace(/^Key/, ""); // As on a Greek keyboard.
    const act = digit ? () => panel.digit(digit[1], event.shiftKey) : commands[letter.toLowerCase()];
    if (!act || (letter === "Enter" && (event.shiftKey || !box.contains(event.target)))) return; // Those run or edit a cell.
    event.preventDefault();
    event.stopImmediatePropagation();
    if (!event.repeat) act();
  };
  window.addEventListener("keydown", onKey, true);
  player.audio.onfocus = () => box.focus({ preventScroll: true }); // The browser's controls would swallow the keys.

  const draw = () => {
    clearTimeout(waiting);
    [shownAt, waiting] = [performance.now(), null];
    const { progress, finished } = view();
    parent.disabled = finished;
    context.hidden = !view().around.byteLength;
    panel.reset();
    [bar.max, bar.value] = [progress[1], progress[0]];
    count.textContent = `${progress[0]} of ${progress[1]} clips labelled.` + (finished ? " None is left for you." : "");
    [stage.textContent, saved.textContent, problem.textContent] = [view().stage, view().saved, view().problem];
    notes.replaceChildren();
    view().notes.forEach((textContent) => add(notes, "p", { textContent }));
    player.show(view());
    box.dataset.turn = view().turn;
  };
  model.on("change:view", draw);
  draw();
  return () => window.removeEventListener("keydown", onKey, true);
}

export default { render };
