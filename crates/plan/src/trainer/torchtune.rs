//! Completes the command `tune run` with the recipe and the config that suit the job.

use model::trainer::{STEP, TRAINER_CONTAINER, TRAINER_STEP, TrainJob};
use model::workload::Violation;
use serde_json::Value;

use super::Blueprint;
use super::blueprint::mismatch;
use super::frameworks::PORT;

/// The ends of the runtimes' names, and torchtune's names for their models.
const MODELS: [(&str, &str); 4] = [
    ("-llama3.2-1b", "llama3_2/1B"),
    ("-llama3.2-3b", "llama3_2/3B"),
    ("-llama3.3-70b", LARGE_MODEL),
    ("-qwen2.5-1.5b", "qwen2_5/1.5B"),
];
/// The only model for which torchtune has configs for several nodes, and for distributed QLoRA.
const LARGE_MODEL: &str = "llama3_3/70B";
/// The settings that depend on where the runtime's initializers put their files.
const PATHS: [&str; 4] =
    ["output_dir", "tokenizer.path", "tokenizer.merges_file", "checkpointer.checkpoint_dir"];

pub fn is_used(job: &TrainJob) -> bool {
    job.spec.trainer.command.as_ref().is_some_and(|command| *command == ["tune", "run"])
}

pub fn command(blueprint: &Blueprint, leader: &str, gpus: i64) -> Result<Vec<String>, Violation> {
    let (spec, nodes) = (&blueprint.job.spec, blueprint.nodes().unwrap_or(1));
    let args = spec.trainer.args.as_deref().unwrap_or_default();
    if let Some(position) = args.iter().position(|arg| is_path(arg)) {
        let path = format!("spec.trainer.args[{position}]");
        return Err(Violation::new(path, "sets a path that the runtime sets", "Remove it."));
    }
    let model = MODELS.into_iter().find(|(end, _)| spec.runtime_ref.name.ends_with(end));
    let (_, model) = model.ok_or_else(|| {
        let ends = MODELS.map(|(end, _)| end).join(", ");
        mismatch("that is for no model of torchtune", format!("End its name with one of {ends}."))
    })?;
    let is_single = nodes == 1 && (spec.trainer.num_proc_per_node == Some(1) || gpus == 1);
    let method = method(args);
    let has_config = match method {
        _ if nodes > 1 => method == "full" && model == LARGE_MODEL,
        "qlora" => model == LARGE_MODEL || (is_single && model.starts_with("llama")),
        _ => true,
    };
    if !has_config {
        let problem = format!("asks for {method} fine-tuning of {model} on this many devices");
        let fix = "torchtune has no config for that. Use one node, or another method.";
        return Err(Violation::new("spec.trainer", problem, fix));
    }
    let recipe = if method == "full" { "full" } else { "lora" };
    let (devices, suffix) = match () {
        () if is_single => ("single_device", "_single_device"),
        () => ("distributed", if nodes > 1 { "_multinode" } else { "" }),
    };
    let mut command = vec!["tune".to_owned(), "run".to_owned()];
    command.extend((!is_single).then(|| format!("--rdzv_endpoint={leader}:{PORT}")));
    command.push(format!("{recipe}_finetune_{devices}"));
    command.extend(["--config".to_owned(), format!("{model}_{method}{suffix}")]);
    command.extend(runtimes_command(blueprint).filter(|word| is_path(word)).map(str::to_owned));
    Ok(command)
}

fn method(args: &[String]) -> &'static str {
    let is_on = |name: &str| {
        let mut settings = args.iter().filter_map(|arg| arg.split_once('='));
        settings.any(|(key, value)| key == name && value.trim().eq_ignore_ascii_case("true"))
    };
    match () {
        () if is_on("model.quantize_base") && !is_on("model.use_dora") => "qlora",
        () if args.iter().any(|arg| arg.contains("model.lora_attn_modules")) => "lora",
        () => "full",
    }
}

fn is_path(word: &str) -> bool {
    word.split_once('=').is_some_and(|(key, _)| PATHS.contains(&key))
}

/// The trainer's command before the job replaced it.
fn runtimes_command<'a>(blueprint: &'a Blueprint) -> impl Iterator<Item = &'a str> {
    let items = |list: &'a Value| list.as_array().into_iter().flatten();
    let templates = blueprint.jobs.iter().map(|job| &job.written["template"]);
    let trainers = templates.filter(|it| it["metadata"]["labels"][STEP] == TRAINER_STEP);
    let containers =
        trainers.flat_map(move |it| items(&it["spec"]["template"]["spec"]["containers"]));
    let trainers = containers.filter(|container| container["name"] == TRAINER_CONTAINER);
    trainers.flat_map(move |container| items(&container["command"])).filter_map(Value::as_str)
}
