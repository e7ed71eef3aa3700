use std::process::Command;

use clap::Parser;

use super::*;
use crate::folder::Folder;
use crate::folder::tests::with_files;

fn generate(flags: &[&str], command: &[&str]) -> Value {
    let code = &Code::pack(&Folder::read(with_files(&[("a.py", "")]).path()).unwrap()).unwrap();
    let options = &Options::try_parse_from([&["--image=torch"], flags].concat()).unwrap();
    let command = Vec::from_iter(command.iter().map(|word| word.to_string()));
    Request { options, facts: &Facts::default(), code, pip: None }
        .generate(&command, "job-x2b4z")
        .unwrap()
}

#[test]
fn a_script_gets_a_process_for_each_gpu_and_another_command_runs_as_it_is() {
    for (command, expected, processes) in [
        (
            &["a.py", "--n", "$(HOME)"][..],
            json!(["torchrun", "--", "a.py", "--n", "$$$$(HOME)"]),
            json!("4"),
        ),
        (&["-m", "pkg.a"], json!(["torchrun", "-m", "--", "pkg.a"]), json!("4")),
        (&["python", "a.py"], json!(["python", "a.py"]), Value::Null),
    ] {
        let spec = generate(&["--nodes=3", "--gpus=4"], command)["spec"].take();
        let workers = &spec["pytorchReplicaSpecs"]["Worker"];
        let main = &workers["template"]["spec"]["containers"][0];
        assert_eq!(
            [&main["command"], &spec["nprocPerNode"], &workers["replicas"]],
            [&expected, &processes, &json!(2)]
        );
        assert_eq!(
            main["resources"],
            json!({"requests": {"cpu": "8", "memory": "32Gi"}, "limits": {"nvidia.com/gpu": "4"}})
        );
    }
}

#[test]
fn a_shell_reads_a_ray_entrypoint_as_the_words_that_were_typed() {
    let words = ["it's", "", "a  b", "$HOME $(HOME) `id`", "\"é\\", "*;\n#"];
    let job = generate(&["--ray"], &[&["printf", "[%s]"], &words[..]].concat());
    let entrypoint = job["spec"]["entrypoint"].as_str().unwrap();
    let printed = Command::new("sh").args(["-c", entrypoint]).output().unwrap().stdout;
    assert_eq!(String::from_utf8(printed).unwrap(), words.map(|word| format!("[{word}]")).concat());
    assert!(!entrypoint.contains("$(HOME)"));
}

#[test]
fn a_rerun_has_the_same_code_and_nothing_of_the_old_jobs_life() {
    let original = generate(&["--queue=gpus"], &["a.py"]);
    let mut lived = original.clone();
    for key in ["heliostat.dev/history", "heliostat.dev/cancelled-by"] {
        lived["metadata"]["annotations"][key] = json!("x");
    }
    (lived["metadata"]["uid"], lived["status"]) = (json!("u"), json!({"conditions": []}));
    lived["spec"]["runPolicy"]["suspend"] = json!(true);

    let mut again = copy(&lived, None, &Facts::default());
    let name = std::mem::replace(&mut again["metadata"]["name"], json!("job-x2b4z"));
    assert!(
        name.as_str().is_some_and(|name| name.len() == 9 && name.starts_with("job-")),
        "{name}"
    );
    assert_eq!((code_of(&again).len(), again), (1, original));
}

#[test]
fn any_command_gives_a_valid_name() {
    for (command, stem) in [
        ("python src/Train_GPT.py", "train-gpt"),
        ("-m pkg.cli", "pkg-cli"),
        ("./训练", "job"),
        ("2_go.sh", "go"),
    ] {
        let name = fresh_name(stem_of(&Vec::from_iter(command.split(' ').map(str::to_owned))));
        assert!(
            name.rsplit_once('-').unwrap().0 == stem && names::is_service_name(&name),
            "{name}"
        );
    }
}
