import type { HistoryReport } from "../../reports.ts";
import { count, duration, moment } from "../../wording.ts";

const HEIGHT = 100;
const LOWEST_BAR = 3;

/** Each series has a scale of its own, because a flood's refusals would flatten the failures. */
export function Charts({ report }: { report: HistoryReport }) {
  return (
    <div class="charts">
      <Chart series="failures" report={report} />
      <Chart series="refusals" report={report} />
    </div>
  );
}

function Chart({ series, report }: { series: "failures" | "refusals"; report: HistoryReport }) {
  const { [series]: values, stepMs } = report.chart;
  const total = report.totals[series];
  const peak = Math.max(...values);
  const scale = `peak ${count(peak)} in ${duration(stepMs)}`;
  const startOf = (step: number) => moment(new Date(Date.parse(report.from) + step * stepMs).toISOString());
  return (
    <figure class={series}>
      <figcaption>
        <strong>{count(total)}</strong> {total === 1 ? series.slice(0, -1) : series}
      </figcaption>
      <svg viewBox={`0 0 ${values.length} ${HEIGHT}`} preserveAspectRatio="none" role="img" aria-label={scale}>
        {values.map((value, step) => {
          const height = Math.max(LOWEST_BAR, (value / peak) * HEIGHT);
          return value === 0 ? null : (
            <rect key={step} x={step} y={HEIGHT - height} width={0.8} height={height}>
              <title>{`${count(value)} from ${startOf(step)}`}</title>
            </rect>
          );
        })}
      </svg>
      <p class="axis soft">
        <span>{moment(report.from)}</span>
        <span>{peak > 0 && scale}</span>
        <span>{moment(report.to)}</span>
      </p>
    </figure>
  );
}
