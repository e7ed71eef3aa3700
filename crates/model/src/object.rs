//! Any object that the operator caches.

use std::sync::Arc;

use crate::kind::Kind;
use crate::meta::Meta;
use crate::view::{BatchJob, Ingress, Pod, Service};
use crate::workload::Stored;

#[derive(Clone, Debug)]
pub enum Object {
    /// A workload, or a child whose kind has no typed view.
    Stored(Arc<Stored>),
    Pod(Arc<Pod>),
    Service(Arc<Service>),
    Ingress(Arc<Ingress>),
    Job(Arc<BatchJob>),
}

impl Object {
    pub fn decode(kind: Kind, json: &[u8]) -> serde_json::Result<Object> {
        match kind {
            Kind::POD => serde_json::from_slice(json).map(Object::Pod),
            Kind::SERVICE => serde_json::from_slice(json).map(Object::Service),
            Kind::INGRESS => serde_json::from_slice(json).map(Object::Ingress),
            Kind::JOB => serde_json::from_slice(json).map(Object::Job),
            _ => serde_json::from_slice(json).map(Object::Stored),
        }
    }
}

/// Extracts one variant of [`Object`], for cache reads that know their kind.
pub trait View: Sized {
    fn of(object: &Object) -> Option<Arc<Self>>;
}

macro_rules! views {
    ($($variant:ident($view:ty)),*) => {
        impl Object {
            pub fn meta(&self) -> &Meta {
                match self { $(Object::$variant(view) => &view.meta),* }
            }

            pub fn meta_mut(&mut self) -> &mut Meta {
                match self { $(Object::$variant(view) => &mut Arc::make_mut(view).meta),* }
            }
        }

        $(impl View for $view {
            fn of(object: &Object) -> Option<Arc<Self>> {
                if let Object::$variant(view) = object { Some(view.clone()) } else { None }
            }
        })*
    };
}

views!(Stored(Stored), Pod(Pod), Service(Service), Ingress(Ingress), Job(BatchJob));
