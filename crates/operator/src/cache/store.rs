//! The objects of one watch, merged with the replies to the operator's own writes.
//!
//! Merging those replies gives read-your-writes: a reconcile always sees the writes of earlier
//! reconciles, even if the watch lags.

use std::collections::BTreeSet;

use model::kind::{Key, Kind};
use model::meta::Meta;
use model::object::Object;
use model::time::Time;
use workloads::{ObjectIndex, controller_of};

pub struct Store {
    kind: Kind,
    objects: ObjectIndex,
    /// The resource version up to which the watch has delivered every event.
    watched: u64,
    /// While a list is under way: the objects that the operator has written since it began.
    written_meanwhile: Option<BTreeSet<Key>>,
}

impl Store {
    pub fn new(kind: Kind) -> Store {
        Store { kind, objects: ObjectIndex::default(), watched: 0, written_meanwhile: None }
    }

    pub fn get(&self, key: &Key) -> Option<&Object> {
        self.objects.get(key)
    }

    pub fn all(&self) -> impl Iterator<Item = (&Key, &Object)> {
        self.objects.iter()
    }

    /// Sorted by name. Includes the children of an earlier controller that had the same name.
    pub fn controlled_by(&self, controller: &Key) -> impl Iterator<Item = &Object> {
        self.objects.controlled_by(controller).map(|(_, object)| object)
    }

    /// While a list is under way: the stored object, if it is the same as the listed one.
    pub fn copy_of(&self, listed: &Object) -> Option<&Object> {
        self.written_meanwhile.as_ref()?;
        self.get(&listed.meta().key(self.kind)).filter(|stored| stored.meta() == listed.meta())
    }

    pub fn begin_list(&mut self) {
        self.written_meanwhile = Some(BTreeSet::new());
    }

    /// Replaces the content with a full list. Returns the objects that were deleted, or recreated
    /// with a new UID.
    ///
    /// Only the operator's own writes since the list began can be newer than the list. Any other
    /// cached object that looks newer was rolled back by an etcd restore, and is dropped.
    pub fn relist(&mut self, objects: Vec<Object>, version: u64) -> Vec<Object> {
        let old = std::mem::replace(self, Store::new(self.kind));
        for object in objects {
            self.put(object);
        }
        let written = old.written_meanwhile.iter().flatten().filter(|_| version >= old.watched);
        for (key, object) in written.filter_map(|key| Some((key, old.objects.get(key)?))) {
            let meta = object.meta();
            if meta.version() > version {
                self.put(object.clone());
            } else if let Some(since) = meta.deletion_timestamp {
                let is_forced = meta.deletion_grace_period_seconds == Some(0);
                self.mark_deleted(key, &meta.uid, since, is_forced);
            }
        }
        self.watched = version;
        let is_gone = |(key, old): &(&Key, &Object)| {
            self.get(key).is_none_or(|new| new.meta().uid != old.meta().uid)
        };
        old.objects.iter().filter(is_gone).map(|(_, object)| object.clone()).collect()
    }

    pub fn watched(&self) -> u64 {
        self.watched
    }

    pub fn advance(&mut self, version: u64) {
        self.watched = version;
    }

    /// Stores an object from the watch or from a write's reply, unless that version is stale.
    /// Returns the affected keys: the object's and its controllers'.
    pub fn put(&mut self, mut object: Object) -> Vec<Key> {
        let key = object.meta().key(self.kind);
        let cached = self.objects.get(&key).map(Object::meta);
        if object.meta().version() <= cached.map_or(0, |cached| cached.version()).max(self.watched)
        {
            return Vec::new();
        }
        self.keep_first_deletion(object.meta_mut());
        self.note_write(&key);
        let controller = controller_of(object.meta());
        let replaced = self.objects.insert(key.clone(), object);
        // If the object was orphaned or adopted, its former controller is affected too.
        let former = replaced
            .and_then(|old| controller_of(old.meta()))
            .filter(|it| Some(it) != controller.as_ref());
        former.into_iter().chain([key]).chain(controller).collect()
    }

    /// The watch may deliver an update that predates our delete, and a deletion cannot be undone.
    /// Also, the kubelet's final delete moves the timestamp to the present, which would make an exit
    /// on SIGTERM look like one from before the deletion.
    pub fn keep_first_deletion(&self, new: &mut Meta) {
        let cached = self.get(&new.key(self.kind)).map(Object::meta).filter(|it| it.uid == new.uid);
        let Some((cached, end)) = cached.and_then(|it| Some((it, it.deletion_timestamp?))) else {
            return;
        };
        let timestamp = new.deletion_timestamp.get_or_insert(end);
        if new.deletion_grace_period_seconds == Some(0) {
            let start = end.plus_seconds(-cached.deletion_grace_period_seconds.unwrap_or(0));
            *timestamp = Time::from(start).min(*timestamp);
        }
    }

    /// Applies a deletion from the watch, unless the store has a newer object with that name.
    pub fn remove(&mut self, deleted: &Object) -> Vec<Key> {
        let (key, version) = (deleted.meta().key(self.kind), deleted.meta().version());
        if self.objects.get(&key).is_some_and(|cached| cached.meta().version() > version) {
            return Vec::new();
        }
        let controller = self.objects.remove(&key).and_then(|old| controller_of(old.meta()));
        controller.into_iter().chain([key]).collect()
    }

    /// Marks an object as terminating after our delete. It stays until the watch reports it
    /// deleted.
    pub fn mark_deleted(&mut self, key: &Key, uid: &str, now: Time, is_forced: bool) -> Vec<Key> {
        self.note_write(key);
        let Some(object) = self.objects.get_mut(key).filter(|object| object.meta().uid == uid)
        else {
            return Vec::new();
        };
        let end = object.meta_mut().deletion_timestamp.get_or_insert(now);
        *end = now.min(*end);
        if is_forced {
            object.meta_mut().deletion_grace_period_seconds = Some(0);
        }
        controller_of(object.meta()).into_iter().chain([key.clone()]).collect()
    }

    fn note_write(&mut self, key: &Key) {
        if let Some(written) = &mut self.written_meanwhile {
            written.insert(key.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(name: &str, version: u64) -> Object {
        let owner = json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": "c", "controller": true});
        let meta = json!({"namespace": "ns", "name": name, "uid": name, "resourceVersion": version.to_string(), "ownerReferences": [owner]});
        Object::decode(Kind::POD, json!({"metadata": meta}).to_string().as_bytes()).unwrap()
    }

    /// Name, version, and whether it is terminating.
    fn content(store: &Store) -> Vec<(String, u64, bool)> {
        let cluster = Key::new(Kind::RAY_CLUSTER, "ns", "c");
        store
            .controlled_by(&cluster)
            .map(Object::meta)
            .map(|it| (it.name.clone(), it.version(), it.is_terminating()))
            .collect()
    }

    #[test]
    fn a_late_reply_does_not_bring_back_what_the_watch_removed() {
        let mut store = Store::new(Kind::POD);
        store.put(pod("a", 5));
        store.remove(&pod("a", 6));
        store.advance(6);
        assert_eq!(store.put(pod("a", 5)), []);
        assert_eq!(content(&store), []);
    }

    #[test]
    fn a_lagging_watch_undoes_no_write() {
        let mut store = Store::new(Kind::POD);
        store.put(pod("a", 9));
        store.put(pod("b", 2));
        store.mark_deleted(&Key::new(Kind::POD, "ns", "b"), "b", Time::default(), false);
        store.put(pod("b", 3));
        store.put(pod("a", 4));
        store.remove(&pod("a", 5));
        assert_eq!(content(&store), [("a".to_owned(), 9, false), ("b".to_owned(), 3, true)]);
    }

    #[test]
    fn the_kubelets_final_delete_keeps_the_time_of_the_first() {
        let at = |second| Time::default().plus_seconds(second).into();
        let mut store = Store::new(Kind::POD);
        for (version, end, grace) in [(1, 130, 30), (2, 105, 0)] {
            let mut pod = pod("a", version);
            pod.meta_mut().deletion_timestamp = Some(at(end));
            pod.meta_mut().deletion_grace_period_seconds = Some(grace);
            store.put(pod);
        }
        let cached = store.get(&Key::new(Kind::POD, "ns", "a")).unwrap();
        assert_eq!(cached.meta().deletion_timestamp, Some(at(100)));
    }

    #[test]
    fn a_relist_drops_what_is_gone_and_keeps_later_writes() {
        let mut store = Store::new(Kind::POD);
        store.put(pod("gone", 1));
        store.begin_list();
        store.put(pod("later", 9));
        let gone = store.relist(vec![pod("listed", 4)], 5);
        assert_eq!(Vec::from_iter(gone.iter().map(|it| &*it.meta().name)), ["gone"]);
        assert_eq!(
            content(&store),
            [("later".to_owned(), 9, false), ("listed".to_owned(), 4, false)]
        );
    }

    #[test]
    fn a_restore_undoes_earlier_writes_whether_or_not_it_bumps_the_revision() {
        for restored_at in [5, 1_000_000] {
            let mut store = Store::new(Kind::POD);
            store.put(pod("deleted", 2));
            store.mark_deleted(
                &Key::new(Kind::POD, "ns", "deleted"),
                "deleted",
                Time::default(),
                false,
            );
            store.put(pod("created", 9));
            store.begin_list();
            store.relist(vec![pod("deleted", 2)], restored_at);
            assert_eq!(content(&store), [("deleted".to_owned(), 2, false)]);
        }
    }
}
