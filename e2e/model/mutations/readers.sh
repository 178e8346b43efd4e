# shellcheck shell=bash
# The safeguards in what reads Pacemaker and the BMCs, each with its unit test. mutate.sh reads this.

mutate_unit each_configuration_gets "levels are ignored" \
    pacemaker/cib/fencing.rs 'self.topology.choices(fence.target)' 'Vec::<&super::topology::Levels>::new()'
mutate_unit each_configuration_gets "a ban is ignored" \
    pacemaker/cib/location.rs 'is_banned.then(' 'false.then('
mutate_unit each_configuration_gets "kdump counts as a power switch" \
    pacemaker/cib/device.rs '"fence_kdump" => Effect::CrashDump,' ''
mutate_unit a_heuristic_alone "a device that switches nothing counts" \
    pacemaker/cib/fencing.rs 'if !has_effect' 'if false'
mutate_unit is_tried_but_not_relied_on "a rule that cannot be evaluated is trusted" \
    pacemaker/cib/fencing.rs 'possible_ban.map(Obstacle::Uncertain)' 'None'
mutate_unit the_other_nodes_bmc "the other node's BMC is taken" \
    pacemaker/cib/fencing.rs '&& device.is_one_bmc()' '&& false'
mutate_unit a_ban_or_a_failed_start "a failed start on the other node is ignored" \
    host/collect/fencing.rs 'return self.failed_start(state)' 'return None'
mutate_unit while_the_cib_cannot_be_read "an unreadable CIB counts as working fencing" \
    host/collect/status.rs 'is_some_and(|it| it.problem().is_none())' 'is_none_or(|it| it.problem().is_none())'
mutate_unit that_the_kubelet_registers "names keep their capitals" \
    pacemaker/view.rs 'clean(name).to_ascii_lowercase()' 'clean(name)'
mutate_unit published_clean_and_bounded "Pacemaker's names are not cleaned" \
    pacemaker/view.rs 'Name::new(name).into()' 'name.into()'

mutate_unit no_spelling_of_a_password_is_quoted "a message ID may hold the password" \
    redfish/quote.rs ' && !self.is_repeated_in(id)' ''
mutate_unit the_login_key_follows_the_bmc_the_user_and_the_password_only "the login key ignores the password" \
    redfish/credentials.rs '#{:.4}' '#{:.0}'
mutate_unit may_pick_the_other_nodes_bmc "a device that may switch the survivor is trusted" \
    pacemaker/cib/fencing.rs 'fence.may_switch_peer(it)' 'fence.may_switch_peer(it) && false'
mutate_unit a_lost_node_asked_for "a lost node's fence stays pending" \
    pacemaker/crm_mon.rs 'it.unclean || !it.online' 'it.unclean && it.online'
