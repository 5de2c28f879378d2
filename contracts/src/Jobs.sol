// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Datasets} from "./Datasets.sol";
import {Members} from "./Members.sol";
import {Records, Seat, Terms} from "./Records.sol";
import {Signatures} from "./Signatures.sol";
import {Job, JobState, Storage, chainTime} from "./Storage.sol";

/// @title The opening of a job, and cache hits
library Jobs {
    uint256 private constant MAX_SEATS = 192;
    uint256 private constant MAX_PARTNERS = 4;
    uint256 private constant MAX_DETAILS = 64 * 1024;
    uint256 private constant MAX_DISCLOSURE = 1000;
    uint256 private constant MAX_DURATION = 24 hours;

    event JobOpened(bytes32 indexed job, address indexed supernode, Terms terms, bytes[] consents, uint64 time);
    event JobReused(bytes32 indexed job, address indexed supernode, Terms terms, bytes[] consents, uint64 time);

    /// @notice The job id {job} is zero or already used. A consent is good for one job only.
    error JobExists(bytes32 job);
    /// @notice The terms give the provider {provider} another organisation than the admin did.
    error WrongOrganisation(address provider);
    /// @notice The deadline {deadline} must be after the chain's time, {time}, by at most 24 hours.
    error BadDeadline(uint64 deadline, uint64 time);
    /// @notice The provider {provider} did not sign these terms.
    error BadConsent(address provider);
    /// @notice The provider {provider} has two seats, and may have one.
    error DuplicateSeat(address provider);
    /// @notice The source {source} does not fit: a new job has none, and a cache hit names a job that has a block, the same workflow and fingerprint, and the same batches.
    error BadSource(bytes32 source);
    /// @notice A cache hit spends no privacy, so its cost must be zero.
    error ReuseNotFree();

    function open(Storage storage s, Terms calldata terms, bytes[] calldata consents) external {
        if (terms.source != 0) revert BadSource(terms.source);
        (bytes32 termsHash, bytes32 inputs) = _accept(s, terms, consents);
        s.jobs[terms.job] = Job(JobState.Open, uint48(chainTime()), 0, termsHash, inputs, 0);
        emit JobOpened(terms.job, msg.sender, terms, consents, chainTime());
    }

    function reuse(Storage storage s, Terms calldata terms, bytes[] calldata consents) external {
        if (terms.cost.mu2 != 0 || terms.cost.delta != 0) revert ReuseNotFree();
        (, bytes32 inputs) = _accept(s, terms, consents);
        Job storage source = s.jobs[terms.source];
        if (source.state != JobState.Committed || source.inputs != inputs) revert BadSource(terms.source);
        s.jobs[terms.job].state = JobState.Reused;
        emit JobReused(terms.job, msg.sender, terms, consents, chainTime());
    }

    function describe(Storage storage s, bytes32 id) internal view returns (JobState state, bytes32 terms) {
        (state, terms) = (s.jobs[id].state, s.jobs[id].terms);
        if (state == JobState.Unknown && address(s.predecessor) != address(0)) {
            (state, terms) = s.predecessor.jobState(id);
        }
    }

    /// @dev The checks and the reservations that a new job and a cache hit share.
    function _accept(Storage storage s, Terms calldata terms, bytes[] calldata consents)
        private
        returns (bytes32 termsHash, bytes32 inputs)
    {
        _requireAdmissible(s, terms);
        _requireLengths(terms, consents.length);
        termsHash = Records.hash(terms);
        bytes32 digest = Signatures.digest(s, termsHash);
        // Placed by member number, the seats show a repeat, and hash alike in any order.
        bytes32[] memory batches = new bytes32[](s.memberCount + 1);
        for (uint256 i = 0; i < consents.length; ++i) {
            _seat(s, terms, i, batches);
            address provider = terms.seats[i].provider;
            if (Signatures.signer(digest, consents[i]) != provider) revert BadConsent(provider);
        }
        inputs = _inputs(terms, batches);
    }

    /// @dev Reserves the cost for one seat, and enters its batches under its provider's number.
    function _seat(Storage storage s, Terms calldata terms, uint256 index, bytes32[] memory batches) private {
        Seat calldata seat = terms.seats[index];
        uint64 provider = Datasets.reserve(s, seat, terms.cost);
        if (batches[provider] != 0) revert DuplicateSeat(seat.provider);
        if (keccak256(bytes(terms.organisations[index])) != keccak256(bytes(s.members[provider].organisation))) {
            revert WrongOrganisation(seat.provider);
        }
        batches[provider] = keccak256(abi.encode(seat.dataset, seat.firstBatch, seat.version));
    }

    function _requireAdmissible(Storage storage s, Terms calldata terms) private view {
        // slither-disable-start unused-return
        Members.requireRole(s, msg.sender, Members.SUPERNODE);
        Members.requireRole(s, terms.requester, Members.REQUESTER);
        // slither-disable-end unused-return
        (JobState state,) = describe(s, terms.job);
        if (terms.job == 0 || state != JobState.Unknown) revert JobExists(terms.job);
        Signatures.requireFresh(terms.expiry);
        if (terms.deadline <= chainTime() || terms.deadline > chainTime() + MAX_DURATION) {
            revert BadDeadline(terms.deadline, chainTime());
        }
    }

    function _requireLengths(Terms calldata terms, uint256 consents) private pure {
        uint256 seats = terms.seats.length;
        Members.requireLength("purpose", bytes(terms.purpose).length, 0, Members.MAX_TEXT);
        Members.requireLength("workflow", bytes(terms.workflow).length, 1, Members.MAX_TEXT);
        Members.requireLength("disclosure", bytes(terms.disclosure).length, 0, MAX_DISCLOSURE);
        Members.requireLength("field of details", terms.details.length, 0, MAX_DETAILS);
        Members.requireLength("list of seats", seats, 1, MAX_SEATS);
        if (bytes(terms.disclosure).length != 0) Members.requireLength("list of partners", seats, 2, MAX_PARTNERS);
        Members.requireLength("list of organisations", terms.organisations.length, seats, seats);
        Members.requireLength("list of consents", consents, seats, seats);
    }

    function _inputs(Terms calldata terms, bytes32[] memory batches) private pure returns (bytes32 inputs) {
        inputs = keccak256(abi.encode(terms.fingerprint, terms.workflow, terms.program, terms.disclosure));
        for (uint256 i = 0; i < batches.length; ++i) {
            if (batches[i] != 0) inputs = keccak256(abi.encode(inputs, batches[i]));
        }
    }
}
