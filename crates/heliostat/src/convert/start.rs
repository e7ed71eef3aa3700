//! The legacy operator's start commands, as `rayStartParams` and a script to run before Ray.

use model::StringMap;

use super::Remark;
use super::shell::{self, Command};

/// The limit on open files that the operator sets by default.
const OPEN_FILES: &str = "65536";

#[derive(Debug, Default, PartialEq)]
pub struct Start {
    pub params: StringMap,
    pub setup: String,
}

pub fn read(field: &str, lines: &[String], losses: &mut Vec<Remark>) -> Result<Start, Remark> {
    let (mut setup, mut params) = (Vec::new(), None);
    for (index, line) in lines.iter().enumerate() {
        let path = format!("{field}[{index}]");
        let commands = shell::commands(line);
        for mut command in
            commands.map_err(|cause| Remark::new(&path, format!("{cause}. Simplify it.")))?
        {
            let variables = command.words.iter().take_while(|word| is_assignment(word)).count();
            let is_start = matches!(&command.words[variables..], [ray, start, ..] if is_ray(ray) && start == "start");
            if params.is_some() {
                let text = format!(
                    "has `{}` after `ray start`, which is not carried over: nothing runs after Ray.",
                    command.text()
                );
                losses.push(Remark::new(&path, text));
            } else if is_start {
                let flags = command.words.split_off(variables).split_off(2);
                setup.extend(command.words.iter().map(|variable| export(variable)));
                params = Some(flags_of(&flags, &path, losses));
            } else if let Some(limit) = open_files(&command) {
                setup.extend(
                    (limit != OPEN_FILES)
                        .then(|| export(&format!("RAY_START_ULIMIT_OPEN_FILES={limit}"))),
                );
            } else if !matches!(&*command.words, [ray, stop, ..] if is_ray(ray) && stop == "stop") {
                setup.push(command);
            }
        }
    }
    let setup = script(&setup);
    // If the setup script contained `ray start`, the operator would assume that it starts Ray.
    if (params.is_none() && !lines.is_empty()) || setup.contains("ray start") {
        return Err(Remark::new(
            field,
            "must have `ray start` once, as a command of its own. Rewrite it so.",
        ));
    }
    Ok(Start { params: params.unwrap_or_default(), setup })
}

fn is_ray(program: &str) -> bool {
    program.rsplit('/').next() == Some("ray")
}

fn is_assignment(word: &str) -> bool {
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    word.split_once('=').is_some_and(|(name, _)| is_name(name))
}

fn export(assignment: &str) -> Command {
    Command { words: vec!["export".to_owned(), assignment.to_owned()], separator: ";" }
}

fn open_files(command: &Command) -> Option<&str> {
    command
        .words
        .last()
        .filter(|_| command.words.len() == 3 && command.starts_with(&["ulimit", "-n"]))
        .map(|it| &**it)
}

/// Joins lines with `&&`, because the legacy operator stopped at the first line that failed.
fn script(commands: &[Command]) -> String {
    let piece = |(index, command): (usize, &Command)| match command.separator {
        "&" => format!("{} &\n", command.text()),
        _ if index + 1 == commands.len() => command.text(),
        "" => format!("{} &&\n", command.text()),
        ";" => format!("{}\n", command.text()),
        separator => format!("{} {separator} ", command.text()),
    };
    with_new_head_variable(&commands.iter().enumerate().map(piece).collect::<String>())
}

fn with_new_head_variable(text: &str) -> String {
    text.replace("$RAY_HEAD_IP", "$FQ_RAY_IP").replace("${RAY_HEAD_IP", "${FQ_RAY_IP")
}

fn flags_of(words: &[String], path: &str, losses: &mut Vec<Remark>) -> StringMap {
    let mut params = StringMap::new();
    let mut words = words.iter().peekable();
    while let Some(word) = words.next() {
        if let Some(takes_next) = shell::redirection(word) {
            words.next_if(|_| takes_next);
            continue;
        }
        let Some(flag) = word.strip_prefix("--") else {
            losses.push(Remark::new(
                path,
                format!("has `{word}`, which is not carried over: it is no long flag."),
            ));
            continue;
        };
        let is_value =
            |word: &&String| !word.starts_with('-') && shell::redirection(word).is_none();
        let (name, value) = flag
            .split_once('=')
            .unwrap_or_else(|| (flag, words.next_if(is_value).map_or("true", |it| it)));
        match name {
            // The operator adds these flags itself.
            "head" | "block" | "no-monitor" => {}
            "address" if value.contains("RAY_HEAD_IP") => {}
            "autoscaling-config" => {
                let text = "has --autoscaling-config, which is not carried over: the autoscaler reads the RayCluster.";
                losses.push(Remark::new(path, text));
            }
            _ => drop(params.insert(name.to_owned(), plain(&with_new_head_variable(value)))),
        }
    }
    params
}

/// Removes needless quotes, because the operator and the autoscaler parse these values as numbers.
fn plain(value: &str) -> String {
    let bare = shell::unquoted(value);
    let is_plain =
        !bare.is_empty() && bare.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/,".contains(c));
    if is_plain { bare } else { value.to_owned() }
}

/// Whether a container's command does nothing but keep it alive.
pub fn only_sleeps(command: &[&str]) -> bool {
    const IDLE: [&[&str]; 9] = [
        &["trap"],
        &["touch", "/tmp/raylogs"],
        &["tail", "-f"],
        &["sleep"],
        &["wait"],
        &["while", "true"],
        &["while", ":"],
        &["do", "sleep"],
        &["done"],
    ];
    let script = match command {
        [program, .., script] if program.ends_with("sh") => (*script).to_owned(),
        _ => command.join(" "),
    };
    let is_idle = |command: &Command| IDLE.iter().any(|words| command.starts_with(words));
    shell::commands(&script).is_ok_and(|commands| commands.iter().all(is_idle))
}
