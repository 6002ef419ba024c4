for (const audio of document.querySelectorAll("audio")) {
  const clip = audio.closest(".clip");
  const [button, timeline, stage] = ["button", ".timeline", ".stage"].map((part) => clip.querySelector(part));
  const seconds = Number(timeline.dataset.seconds);
  const follow = () => {
    stage.firstChild.style.left = `${100 * Math.min(1, audio.currentTime / seconds)}%`;
    button.textContent = audio.paused ? "Play" : "Pause";
    if (!audio.paused) requestAnimationFrame(follow);
  };
  audio.onplay = () => {
    for (const other of document.querySelectorAll("audio")) if (other !== audio) other.pause();
    follow();
  };
  button.onclick = () => (audio.paused ? audio.play() : audio.pause());
  timeline.onclick = (click) => {
    const box = stage.getBoundingClientRect();
    audio.currentTime = Math.max(0, (click.clientX - box.left) / box.width) * seconds;
    audio.play();
  };
}
