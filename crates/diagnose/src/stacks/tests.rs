use super::*;

const TORCH: &str = "/opt/conda/lib/python3.11/site-packages/torch/distributed";

fn frame(file: &str, line: i32, function: &str) -> Frame {
    Frame { file: file.to_owned(), line, function: function.to_owned() }
}

fn calling(function: &str, line: i32) -> Vec<Frame> {
    vec![
        frame(&format!("{TORCH}/distributed_c10d.py"), 2811, function),
        frame(&format!("{TORCH}/c10d_logger.py"), 81, "wrapper"),
        frame("/code/train.py", line, "<module>"),
    ]
}

fn loading() -> Vec<Frame> {
    vec![
        frame("/opt/conda/lib/python3.11/threading.py", 327, "wait"),
        frame("/code/train.py", 41, "load_batch"),
    ]
}

fn pod(index: u32, rank: Option<u32>, state: &str, frames: Vec<Frame>) -> PodStacks {
    let process =
        RankProcess { pid: 1, rank, state: state.to_owned(), frames, related: Vec::new() };
    let dump = Dump { ranks: vec![process], ..Dump::default() };
    PodStacks { pod: format!("job-worker-{index}"), dump, last_line: String::new() }
}

fn group(pods: impl IntoIterator<Item = PodStacks>) -> Stacks {
    let mut grouping = Grouping::default();
    pods.into_iter().for_each(|pod| grouping.add(pod));
    grouping.finish()
}

fn summary_of(count: u32, frames: impl Fn(u32) -> Vec<Frame>) -> String {
    group((0..count).rev().map(|rank| pod(rank, Some(rank), "sleeping", frames(rank)))).summary
}

#[test]
fn the_odd_rank_comes_first() {
    let with_odd =
        |odd| move |rank| if rank == odd { loading() } else { calling("all_reduce", 50) };
    assert_eq!(
        summary_of(64, with_odd(2)),
        "rank 2 is in `train.py:41 load_batch`; ranks 0, 1 and 3 to 63 wait in `all_reduce`"
    );
    assert_eq!(
        summary_of(2, with_odd(1)),
        "rank 1 is in `train.py:41 load_batch`; rank 0 waits in `all_reduce`"
    );
    assert_eq!(
        summary_of(3, |rank| if rank == 0 {
            calling("barrier", 60)
        } else {
            calling("barrier", 9)
        }),
        "rank 0 waits in `barrier` at `train.py:60 <module>`; ranks 1 and 2 wait in `barrier` at \
         `train.py:9 <module>`"
    );
    assert_eq!(
        summary_of(2, |rank| {
            let inner = frame(&format!("{TORCH}/rendezvous.py"), rank as i32, "connect");
            [vec![inner], calling("init_process_group", 3)].concat()
        }),
        "ranks 0 and 1 wait in `init_process_group`; the program may expect more ranks than the \
         job has"
    );
}

#[test]
fn a_thousand_different_stacks_give_a_short_summary_and_bounded_groups() {
    let line = |rank| if rank < 200 { rank as i32 } else { 500 + rank as i32 % 2 };
    let summary = summary_of(1001, |rank| vec![frame("a.py", line(rank), "f")]);
    assert!(summary.len() < 200 && summary.contains("199 more groups"), "{summary}");
    assert!(summary.ends_with("212 and more are in `a.py:500 f`"), "{summary}");

    let deep = |rank| vec![frame("a.py", rank as i32, "f"); 70];
    let stacks = group((0..1000).map(|rank| pod(rank, Some(rank), "sleeping", deep(rank))));
    assert_eq!((stacks.groups.len(), stacks.groups[0].frames.len()), (256, 64));
    assert!(
        stacks.missing[0].starts_with("the stacks of pods job-worker-256 to 999: the job has more")
    );
}

#[test]
fn a_stopped_rank_is_odd_and_ranks_without_numbers_go_by_their_pods() {
    let state =
        |index| if index == 10 { "stopped" } else { ["running", "sleeping"][index as usize % 2] };
    let stacks = group((0..12).map(|index| pod(index, None, state(index), loading())));
    assert_eq!(
        stacks.summary,
        "pod job-worker-10 is in `train.py:41 load_batch` (stopped); pods job-worker-0 to 9 and \
         job-worker-11 are in `train.py:41 load_batch`"
    );
}

#[test]
fn what_is_missing_is_said_once_and_names_stay_text() {
    let refused = |index| PodStacks {
        pod: format!("job-worker-{index}"),
        dump: Dump { error: Some(format!("job-worker-{index} is forbidden")), ..Dump::default() },
        last_line: "step\x1b[2J 9".to_owned(),
    };
    let hostile = pod(0, Some(0), "sleeping", vec![frame("a\x1b[2J.py", 1, "f\ng")]);
    let stacks = group((1..4).map(refused).chain([hostile]));
    assert_eq!(stacks.missing, ["the stacks of pods job-worker-1 to 3: POD is forbidden"]);
    assert_eq!(stacks.summary, "rank 0 is in `a [2J.py:1 f g`");
    assert_eq!(stacks.groups[1].members[0].last_line, "step [2J 9");
}
