//! A fake of a head's dashboard and Serve proxy, for the API tests. The end-to-end tests use real
//! Ray.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::sync::Arc;

use heliostat_tests::*;
use parking_lot::Mutex;

/// An application with this name fails.
pub const BROKEN: &str = "broken";

/// All fake heads share one IP, so each has its own ports.
pub struct Head {
    pub ip: IpAddr,
    ports: [u16; 2],
    config: Arc<Mutex<Value>>,
    unanswered: Vec<TcpListener>,
}

impl Head {
    pub fn answering() -> Head {
        let mut head = Head::hung();
        for listener in head.unanswered.drain(..) {
            let config = head.config.clone();
            std::thread::spawn(move || {
                listener.incoming().flatten().for_each(|stream| drop(answer(stream, &config)))
            });
        }
        head
    }

    pub fn hung() -> Head {
        let listeners = [(); 2].map(|()| listen_as_a_pod());
        let ip = listeners[0].local_addr().unwrap().ip();
        let ports = listeners.each_ref().map(|listener| listener.local_addr().unwrap().port());
        Head { ip, ports, config: Arc::default(), unanswered: listeners.into() }
    }

    /// A RayService whose cluster has this head.
    pub fn service(&self, name: &str, application: &str) -> Value {
        let ports = json!([{"name": "dashboard", "containerPort": self.ports[0]}, {"name": "serve", "containerPort": self.ports[1]}]);
        let cluster = ray_cluster(name, 0)
            .with("/spec/headGroupSpec/template/spec/containers/0/ports", ports);
        let config = format!("applications: [{{name: {application}}}]");
        let spec = json!({"serveConfigV2": config, "rayClusterConfig": cluster["spec"]});
        cluster.with("/kind", "RayService").with("/spec", spec)
    }

    /// Starts the head pod of a service's pending cluster, and returns that cluster's name.
    pub fn run(&self, ns: &Namespace, service: &str) -> String {
        let service = ns.wait_for(RAY_SERVICE, service, "a pending cluster", |it| {
            !it.text(super::PENDING).is_empty()
        });
        let cluster = service.text(super::PENDING);
        let pod = ns.wait_count(POD, &format!("{HEADS},ray.io/cluster={cluster}"), 1).remove(0);
        ns.run_pod_at(&pod, self.ip);
        cluster.to_owned()
    }

    /// The Serve config that the head received, without `http_options`, which must name its port.
    #[track_caller]
    pub fn config(&self) -> Value {
        let config = self.config.lock().clone();
        assert!(
            config.is_null() || config["http_options"] == json!({"port": self.ports[1]}),
            "{config}"
        );
        config.with("/http_options", ())
    }
}

fn answer(mut stream: TcpStream, config: &Mutex<Value>) -> std::io::Result<()> {
    let mut reader = BufReader::new(&stream);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    if let Some(length) = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")) {
        *config.lock() = serde_json::from_reader(reader.take(length.parse().unwrap()))?;
    }
    let state = |application: &Value| {
        let state = match application.text("/name") {
            BROKEN => {
                json!({"status": "DEPLOY_FAILED", "message": "Traceback:\nImportError: no model"})
            }
            _ => json!({"status": "RUNNING"}),
        };
        (application.text("/name").to_owned(), state)
    };
    let body = json!({"applications": config.lock().items("/applications").iter().map(state).collect::<Value>()});
    write!(
        stream,
        "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n{body}"
    )
}
