// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Budget} from "./Records.sol";

/// @notice An admitted participant, with its roles and its totals over all jobs.
struct Member {
    address address_;
    uint8 roles;
    bool active;
    uint128 credits;
    uint64 jobs;
    uint64 expulsions;
    string name;
    string organisation;
    bytes exchangeKey;
    string url;
}

/// @dev A Budget in one storage slot.
struct Batch {
    uint64 limitMu2;
    uint64 limitDelta;
    uint64 spentMu2;
    uint64 spentDelta;
}

struct Dataset {
    uint64 provider;
    uint32 version;
    bool withdrawn;
    bytes32 listing;
    mapping(uint32 batch => Batch) batches;
}

/// @dev Unknown -> Open -> Committed or Closed; or Unknown -> Reused. No state is entered twice.
enum JobState {
    Unknown,
    Open,
    Committed,
    Closed,
    Reused
}

/// @dev Only the hash of a job's terms is stored, so callers pass the terms again.
struct Job {
    JobState state;
    uint48 opened;
    /// @dev One bit a seat.
    uint192 settled;
    bytes32 terms;
    /// @dev The hash of the task and the seats' batches, which a cache hit must match.
    bytes32 inputs;
    /// @dev When its block was proposed on the chain, or zero.
    uint64 proposed;
}

/// @dev All that the contract stores. A member goes by its number, from 1, which outlasts a change of address.
struct Storage {
    /// @dev The network's first contract, which every signature names.
    address origin;
    bytes32 deploymentId;
    /// @dev Zero, unless this contract has taken over from another.
    Predecessor predecessor;
    uint64 memberCount;
    uint64 height;
    bytes32 head;
    mapping(uint64 number => Member) members;
    /// @dev Old addresses stay here, so that none is used twice.
    mapping(address => uint64 number) numberAt;
    mapping(string name => uint64 number) numberOf;
    /// @dev The address by which the predecessor knows a member.
    mapping(uint64 number => address) addressAtTakeover;
    mapping(uint64 number => mapping(bytes32 grant => bool)) revokedGrants;
    mapping(bytes32 id => Dataset) datasets;
    mapping(uint64 provider => mapping(string name => bytes32 id)) datasetNamed;
    mapping(bytes32 id => Job) jobs;
    mapping(bytes32 fingerprint => bytes32 job) cached;
}

/// @title What this contract uses of the one that it replaces
interface Predecessor {
    function acceptOwnership() external;
    function revoke(string calldata name) external;
    function owner() external view returns (address);
    function deploymentId() external view returns (bytes32);
    function height() external view returns (uint64);
    function head() external view returns (bytes32);
    function member(address account) external view returns (Member memory);
    function members() external view returns (Member[] memory);
    function grantRevoked(address requester, bytes32 grant) external view returns (bool);
    function dataset(bytes32 id) external view returns (address, bytes32, bool, Budget[] memory);
    function jobState(bytes32 id) external view returns (JobState, bytes32);
}

/// @dev The chain's time in seconds.
function chainTime() view returns (uint64) {
    return uint64(block.timestamp);
}
