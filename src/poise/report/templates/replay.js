const data = JSON.parse(document.getElementById("replay-data").textContent);
const button = document.getElementById("play");
const slider = document.getElementById("moment");
const clock = document.getElementById("clock");
const scenes = document.querySelectorAll(".scene");
let timer = null;

function place(scene, selector, attributes) {
  const part = scene.querySelector(selector);
  for (const [name, value] of Object.entries(attributes)) part?.setAttribute(name, value);
}

function show(step) {
  slider.value = step;
  clock.textContent = `${(step * data.interval).toFixed(2)} s`;
  data.episodes.forEach(({ frames, failed }, index) => {
    const scene = scenes[index];
    const last = frames.length - 1;
    const [x, y, bobX, bobY, push, inGoal] = frames[Math.min(step, last)];
    place(scene, ".cart", { x: x - 0.045 });
    place(scene, ".pole", { x1: x, y1: -y, x2: bobX, y2: -bobY });
    place(scene, ".bob", { cx: bobX, cy: -bobY });
    place(scene, ".push", { transform: `translate(${x} ${-y}) scale(${push} 1)` });
    scene.dataset.state = failed && step >= last ? "failed" : inGoal ? "goal" : "";
  });
}

function pause() {
  clearInterval(timer);
  timer = null;
  button.textContent = "Play";
}

function play() {
  const end = Number(slider.max);
  const began = performance.now() - (slider.valueAsNumber % end) * data.interval * 1000;
  button.textContent = "Pause";
  timer = setInterval(() => {
    show(Math.min(end, Math.round((performance.now() - began) / 1000 / data.interval)));
    if (slider.valueAsNumber === end) pause();
  }, 20);
}

slider.max = Math.max(...data.episodes.map(({ frames }) => frames.length - 1));
slider.addEventListener("input", () => (pause(), show(slider.valueAsNumber)));
button.addEventListener("click", () => (timer ? pause() : play()));
show(0);
