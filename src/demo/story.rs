//! What the demo does and says. Every figure comes from the run.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::ensure;
use provstream_actors::Inspector;
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::pipeline::{Pipeline, wall_clock};
use super::reused_pid;
use crate::fleet::{Fleet, Plan};
use crate::graph::print_causes_of_connection;
use crate::logs::{self, Input};

const RECORDED_LOG: &[u8] = include_bytes!("build-01.audit.log.gz");
/// Where the recorded host sent its secrets.
const INCIDENT_PORT: u16 = 4444;
const HOSTS: u32 = 12;
const EVENTS_PER_HOST: u64 = 2500;
const PATIENCE: Duration = Duration::from_secs(120);

const STEP: Duration = Duration::from_millis(50);
const EVENTS_PER_STEP: usize = 100;
const STEPS_PER_REPORT: u64 = 200;

/// Sends the recorded log and a fleet, waits for them to come out, and explains the result.
pub async fn tell(
    pipeline: &mut Pipeline,
    inspector: &Inspector,
    mut out: impl Write,
) -> anyhow::Result<()> {
    let mut recorded = 0;
    let input = Input::from_reader("build-01.audit.log", RECORDED_LOG);
    logs::read(
        vec![input],
        &logs::Options { hide_progress: true, ..Default::default() },
        |agent, event| {
            pipeline.send(agent, event);
            recorded += 1;
            Ok(())
        },
    )?;
    pipeline.send_simulated(Fleet::new(plan(1, EVENTS_PER_HOST)));

    let began = Instant::now();
    let verdict = loop {
        let verdict = pipeline.check_output();
        if (verdict.missing() == 0 && pipeline.recorded.len() >= recorded)
            || began.elapsed() > PATIENCE
        {
            break verdict;
        }
        sleep(STEP).await;
    };
    let (partitions, commits) = (pipeline.log.partitions(), inspector.totals().commits);
    let (sent, received, objects, lost) =
        (verdict.sent, verdict.received, verdict.objects, verdict.missing());
    writeln!(
        out,
        "Ran the actor tree on an in-process log: {partitions} partitions, {commits} transactions.\n"
    )?;
    writeln!(
        out,
        "Simulated fleet: {sent} events of {HOSTS} hosts went in, out of order, and {received} came out."
    )?;
    writeln!(
        out,
        "Against the simulator's own record of {objects} objects: {lost} lost, {verdict}.\n"
    )?;
    writeln!(
        out,
        "Recorded audit log of host build-01: {recorded} events went in, and {} came out.",
        pipeline.recorded.len()
    )?;
    reused_pid::print(&pipeline.recorded, &mut out)?;
    writeln!(out, "\nThat host connected to port {INCIDENT_PORT}. What led to it:\n")?;
    print_causes_of_connection(&pipeline.recorded, INCIDENT_PORT, &mut out)?;
    out.flush()?;
    ensure!(
        lost + verdict.faults() == 0 && pipeline.recorded.len() == recorded,
        "the output is wrong"
    );
    Ok(())
}

/// Keeps another fleet going for ever, and reports on its output now and then.
pub async fn keep_sending(
    pipeline: &mut Pipeline,
    inspector: &Inspector,
    mut out: impl Write,
) -> anyhow::Result<()> {
    let rate = EVENTS_PER_STEP as f64 / STEP.as_secs_f64();
    // A fleet's busy hosts, one in four, send in one burst. In so long a run that never comes.
    let mut fleet = Fleet::new(Plan { rate: Some(rate), ..plan(2, 1 << 40) });
    let mut steps = interval(STEP);
    steps.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for step in 1u64.. {
        steps.tick().await;
        pipeline.follow_wall_clock(2 * STEP);
        pipeline.send_simulated(fleet.by_ref().take(EVENTS_PER_STEP));
        let verdict = pipeline.check_output();
        if step.is_multiple_of(STEPS_PER_REPORT) {
            let restarts = inspector.totals().operator_restarts;
            let (sent, on_their_way) = (verdict.sent, verdict.missing());
            writeln!(
                out,
                "{sent} sent, {on_their_way} on their way, {restarts} restarts: {verdict}"
            )?;
            out.flush()?;
            pipeline.tidy();
        }
    }
    Ok(())
}

fn plan(seed: u64, events_per_agent: u64) -> Plan {
    let start = wall_clock().as_nanos() as u64;
    Plan { agents: HOSTS, events_per_agent, seed, start, ..Plan::default() }
}
