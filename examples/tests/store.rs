//! One suite for every back end of the store.

use std::{io, thread};

use examples::store::{FileStore, Store, TcpStore};
use hwtest::{hw, params, skip, types};

#[hw(GENERIC)]
#[types(S = [FileStore, TcpStore])]
mod store {
    use super::*;

    #[test]
    fn a_value_is_read_back_by_another_client<S: Store>() -> io::Result<()> {
        let mut store = S::create(&hwtest::dir())?;
        let mut other = store.connect()?;
        for (name, value) in [("plain", "10.0.0.1"), ("empty", ""), ("lines", "one\n\"two\"")] {
            store.set("address", value)?;
            hwtest::subtest(name, || {
                assert_eq!(other.get("address").unwrap().as_deref(), Some(value))
            });
        }
        assert_eq!(other.get("never set")?, None);
        Ok(())
    }

    #[test]
    fn only_the_first_client_becomes_the_leader<S: Store>() -> io::Result<()> {
        let mut store = S::create(&hwtest::dir())?;
        assert!(store.compare_and_set("leader", None, "first")?);
        assert!(!store.connect()?.compare_and_set("leader", None, "second")?);
        assert_eq!(store.get("leader")?.as_deref(), Some("first"));
        Ok(())
    }

    #[params(clients = [1, 4])]
    fn a_counter_loses_no_increment<S: Store>(clients: i64) -> io::Result<()> {
        let mut store = S::create(&hwtest::dir())?;
        thread::scope(|scope| {
            for _ in 0..clients {
                let mut client = store.connect().unwrap();
                scope.spawn(move || {
                    (0..20).for_each(|_| assert!(client.add("count", 1).unwrap() > 0))
                });
            }
        });
        assert_eq!(store.add("count", 0)?, 20 * clients);
        Ok(())
    }

    #[test]
    fn a_queue_keeps_its_order<S: Store>() -> io::Result<()> {
        let mut store = S::create(&hwtest::dir())?;
        let Some(queues) = store.queues() else { skip!("this back end has no queues") };
        queues.push("work", "first")?;
        queues.push("work", "second")?;
        let popped = [queues.pop("work")?, queues.pop("work")?, queues.pop("work")?];
        assert_eq!(popped, [Some("first".into()), Some("second".into()), None]);
        Ok(())
    }
}
