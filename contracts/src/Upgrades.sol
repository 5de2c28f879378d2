// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Records, Terms} from "./Records.sol";
import {Job, JobState, Member, Predecessor, Storage, chainTime} from "./Storage.sol";

/// @notice A data set's name, which the predecessor has only in its events.
struct DatasetName {
    bytes32 id;
    string name;
}

/// @title Taking over from the contract's first version
/// @dev The takeover is one transaction. This contract becomes the predecessor's admin and revokes all
/// of its members, so no member, budget or block can change there again.
library Upgrades {
    event Upgraded(address indexed predecessor, address indexed successor, uint64 time);
    event JobCarried(bytes32 indexed job, uint192 settled, uint64 time);

    /// @notice This contract cannot take over from {predecessor}: it was made for another, is in use, or has another admin.
    error BadPredecessor(address predecessor);
    /// @notice The job {job} was already carried over, or the earlier contract did not open it with these terms.
    error BadCarry(bytes32 job);

    // The only contract that this calls is the network's own first one.
    // slither-disable-start calls-loop
    function takeOver(Storage storage s, Predecessor predecessor, DatasetName[] calldata names) external {
        bool unused = s.memberCount == 0 && address(s.predecessor) == address(0);
        bool named = address(predecessor) == s.origin && s.origin != address(this);
        if (!unused || !named || predecessor.owner() != msg.sender || predecessor.deploymentId() != s.deploymentId) {
            revert BadPredecessor(address(predecessor));
        }
        // Readers switch to this contract at this event, so it comes before the predecessor's revocations.
        emit Upgraded(address(predecessor), address(this), chainTime());
        (s.predecessor, s.height, s.head) = (predecessor, predecessor.height(), predecessor.head());
        Member[] memory members = predecessor.members();
        for (uint256 i = 0; i < members.length; ++i) {
            uint64 number = ++s.memberCount;
            s.members[number] = members[i];
            s.numberAt[members[i].address_] = number;
            s.numberOf[members[i].name] = number;
            s.addressAtTakeover[number] = members[i].address_;
        }
        for (uint256 i = 0; i < names.length; ++i) {
            // slither-disable-next-line unused-return
            (address owner,,,) = predecessor.dataset(names[i].id);
            s.datasetNamed[s.numberAt[owner]][names[i].name] = names[i].id;
        }
        predecessor.acceptOwnership();
        for (uint256 i = 0; i < members.length; ++i) {
            predecessor.revoke(members[i].name);
        }
    }
    // slither-disable-end calls-loop

    function carryJob(Storage storage s, Terms calldata terms, uint192 settled) external {
        if (address(s.predecessor) == address(0)) revert BadCarry(terms.job);
        Job storage job = s.jobs[terms.job];
        (JobState state, bytes32 termsHash) = s.predecessor.jobState(terms.job);
        if (job.state != JobState.Unknown || termsHash != Records.hashAsFirstVersion(terms)) {
            revert BadCarry(terms.job);
        }
        job.state = state == JobState.Open ? JobState.Closed : state;
        (job.settled, job.terms) = (settled, Records.hash(terms));
        emit JobCarried(terms.job, settled, chainTime());
    }
}
