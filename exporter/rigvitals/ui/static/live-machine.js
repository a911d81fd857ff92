// The machine's charts.
import { colourOf } from "./live-cells.js";
import { drawCharts } from "./live-chart.js";
import { byId } from "./live-dom.js";
import { store } from "./live-store.js";
import { decimal, flow, percent, size } from "./live-words.js";

function chart(title, signal, format, top, columns) {
  const line = (label, column, colour) => ({ label, colour, value: (round) => round.machine[column] });
  const lines = Object.entries(columns).map(([label, column], at) => line(label, column, colourOf(at)));
  lines.push({ ...line("Z", `${signal}_zscore`, "muted"), style: "zscore", format: decimal });
  return { title, signal, format, top, lines, marks: store.events.filter((event) => event.signal === signal) };
}

export function drawMachine() {
  drawCharts(byId("machine-charts"), [
    chart("CPU", "cpu", percent, 1, { busy: "cpu_utilization_ratio" }),
    chart("Memory", "memory", size, store.view.machine.memory_total_bytes, { used: "memory_used_bytes" }),
    chart("Disk", "disk", flow, 1e6, { read: "disk_read_bytes_per_second", write: "disk_write_bytes_per_second" }),
    chart("Network", "network", flow, 1e6, {
      in: "network_receive_bytes_per_second",
      out: "network_transmit_bytes_per_second",
    }),
  ]);
}
